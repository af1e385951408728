import json
from importlib.metadata import version

import pytest
import yaml

from tests.deploy.kubernetes import control_plane
from tests.deploy.manifests import CHART, output, rendered
from tests.redis_server import wait_until

pytestmark = pytest.mark.deploy

GPU = "nvidia.com/gpu"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("kubernetes")) as cluster:
        yield cluster


class Release:
    """The chart, in a namespace of its own that enforces the restricted profile."""

    def __init__(self, cluster, namespace, name="pasca"):
        self._cluster, self.name, self.namespace = cluster, name, namespace
        self.path = f"/api/v1/namespaces/{namespace}"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        cluster.create("/api/v1/namespaces", {"metadata": {"name": namespace, "labels": labels}})
        account = f"{self.path}/serviceaccounts/default"
        wait_until(lambda: cluster.api.get(account).is_success, "pods can be made", seconds=300)

    def helm(self, verb, *arguments):
        chart = [CHART] if verb in ("install", "upgrade") else []
        return self._cluster.helm(verb, self.name, *chart, "-n", self.namespace, *arguments)

    def objects(self, kind, group="/api/v1", **query):
        return self._cluster.get(f"{group}/namespaces/{self.namespace}/{kind}", **query)["items"]

    def pods(self, component):
        found = self.objects("pods", labelSelector=f"app.kubernetes.io/component={component}")
        return [pod["spec"] for pod in found if "deletionTimestamp" not in pod["metadata"]]

    def wait_for(self, **counts):
        def counted():
            return {component: len(self.pods(component)) for component in counts}

        wait_until(lambda: counted() == counts, f"there are these pods: {counts}", seconds=300)

    def secrets(self):
        return {
            s["metadata"]["name"]: s["data"]
            for s in self.objects("secrets")
            if s["type"] == "Opaque"
        }


def test_the_chart_installs_scales_and_upgrades_under_the_restricted_profile(cluster):
    release = Release(cluster, "main")
    release.helm("install")
    release.wait_for(server=1, ray=1, worker=2, redis=3)
    secrets = release.secrets()
    assert len(set(secrets["pasca-secrets"].values())) == 3
    earlier = {pod["metadata"]["uid"] for pod in release.objects("pods")}

    release.helm("upgrade", "--set", "workers.replicas=8")
    release.wait_for(worker=8)
    assert earlier < {pod["metadata"]["uid"] for pod in release.objects("pods")}

    placing = ["workers.nodeSelector.pool=gpu", "workers.tolerations[0].key=spot"]
    placing += ["workers.tolerations[0].operator=Exists", "workers.gpus=2"]
    release.helm("upgrade", "--reuse-values", "--set", ",".join(placing))
    wait_until(lambda: any("nodeSelector" in pod for pod in release.pods("worker")), "one is new")
    pod = next(pod for pod in release.pods("worker") if "nodeSelector" in pod)
    (container,) = pod["containers"]
    assert container["resources"]["limits"][GPU] == container["resources"]["requests"][GPU] == "2"
    assert container["image"] == f"pasca:{version('pasca')}-cuda"
    assert pod["nodeSelector"] == {"pool": "gpu"}
    assert {"spot", GPU} <= {toleration["key"] for toleration in pod["tolerations"]}
    assert {"medium": "Memory", "sizeLimit": "1Gi"} in [v["emptyDir"] for v in pod["volumes"]]
    assert release.secrets() == secrets

    # With no kubelet the test never ends, but its pod must be admitted.
    with pytest.raises(AssertionError):
        release.helm("test", "--timeout", "2s")
    release.wait_for(test=1)
    privileged = {"metadata": {"name": "x"}, "spec": {"containers": [{"name": "x", "image": "x"}]}}
    assert "restricted" in cluster.api.post(f"{release.path}/pods", json=privileged).text

    release.helm("uninstall")
    (claim,) = release.objects("persistentvolumeclaims")
    assert "deletionTimestamp" not in claim["metadata"]


def test_the_optional_objects_are_accepted_under_a_long_name(cluster):
    names = {"plural": "servicemonitors", "kind": "ServiceMonitor"}
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": "v1", "served": True, "storage": True, "schema": schema}
    spec = {"group": "monitoring.coreos.com", "scope": "Namespaced", "names": names}
    cluster.create(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        {
            "metadata": {"name": "servicemonitors.monitoring.coreos.com"},
            "spec": spec | {"versions": [served]},
        },
    )
    release = Release(cluster, "options", name="r" * 53)
    settings = ["ingress.enabled=true", "ingress.host=pasca.example", "ingress.tlsSecret=tls"]
    settings += ["serviceMonitor.enabled=true", "redis.shards=4", "server.env.PASCA_MAX_JOBS=5"]
    release.helm("install", "--set", ",".join([*settings, "image.pullSecrets={pull}"]))
    release.wait_for(server=1, redis=4)
    (ingress,) = release.objects("ingresses", "/apis/networking.k8s.io/v1")
    assert ingress["spec"]["tls"] == [{"hosts": ["pasca.example"], "secretName": "tls"}]
    (monitor,) = release.objects("servicemonitors", "/apis/monitoring.coreos.com/v1")
    assert (
        monitor["spec"]["endpoints"][0]["authorization"]["credentials"]["name"] in release.secrets()
    )
    assert {"name": "PASCA_MAX_JOBS", "value": "5"} in release.pods("server")[0]["containers"][0][
        "env"
    ]


def test_an_existing_ray_and_redis_leave_the_server_alone(cluster):
    release = Release(cluster, "existing")
    settings = [
        "ray.address=kuberay:6379",
        "ray.tokenSecret.name=ray",
        "redis.urlSecret.name=redis",
    ]
    settings += ["networkPolicy.rayPeers[0].podSelector.matchLabels.app=ray", "existingSecret=ours"]
    release.helm("install", "--set", ",".join(settings))
    release.wait_for(server=1, ray=0, worker=0, redis=0)
    assert release.secrets() == {}
    variables = {v.pop("name"): v for v in release.pods("server")[0]["containers"][0]["env"]}
    assert variables["PASCA_RAY"] == {"value": "kuberay:6379"}
    for name, secret in {
        "PASCA_STORE": "redis",
        "RAY_AUTH_TOKEN": "ray",
        "PASCA_TOKEN": "ours",
    }.items():
        assert variables[name]["valueFrom"]["secretKeyRef"]["name"] == secret
    policies = release.objects("networkpolicies", "/apis/networking.k8s.io/v1")
    assert '"app": "ray"' in json.dumps([policy["spec"] for policy in policies])


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("workers.replica=3", "replica"),
        ("workers.gpus=-1", "gpus"),
        ("workers.resources.limits.memory=4GB", "memory"),
        ("redis.shards=2", "shards"),
        ("ray.address=http://ray", "address"),
        ("ray.address=ray:6379", "rayPeers"),
        ("ingress.enabled=true", "ingress.host"),
        ("server.persistence.storageClass=nfs-client", "block storage"),
    ],
)
def test_a_bad_value_is_named(setting, complaint):
    with pytest.raises(AssertionError, match=complaint):
        rendered(setting)


def test_one_server_owns_the_ledger_and_the_versions_agree():
    assert "0 chart(s) failed" in output("helm", "lint", "--strict", CHART)
    server = rendered()["Deployment", "pasca-server"]["spec"]
    assert (server["replicas"], server["strategy"]) == (1, {"type": "Recreate"})
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version("pasca")
