# From the repository's root:
#   docker build -f deploy/Dockerfile -t pasca:0.2.0 .
#   docker build -f deploy/Dockerfile -t pasca:0.2.0-cuda --target cuda .

FROM python:3.11-slim-bookworm AS base
ENV PATH=/opt/pasca/bin:$PATH

FROM base AS empty
WORKDIR /src
RUN python -m venv /opt/pasca
# The lock file pins every version.
ENV PIP_CONSTRAINT=/src/requirements.lock
COPY requirements.lock ./

# torch has a layer of its own, which a change to pasca leaves in the cache.
FROM empty AS build-cpu
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir --no-deps ${TORCH_INDEX:+--index-url=$TORCH_INDEX} torch
COPY . .
RUN pip install --no-cache-dir . && pip check

# PyPI's torch brings CUDA's libraries and Triton. The host supplies the driver.
FROM empty AS build-cuda
RUN pip install --no-cache-dir torch
COPY . .
RUN pip install --no-cache-dir . && pip check

FROM base AS runtime
RUN useradd --uid 10001 --home-dir /tmp --no-create-home pasca \
    && install --directory --owner pasca --group pasca /data
# Only /tmp and the server's home need be writable.
ENV HOME=/tmp PYTHONUNBUFFERED=1
WORKDIR /tmp
EXPOSE 8000
ENTRYPOINT ["pasca"]
CMD ["serve", "--home", "/data/home", "--host", "0.0.0.0"]

FROM runtime AS cuda
# Triton compiles a launcher for each kernel.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm -rf /var/lib/apt/lists/*
# Some clusters mount the driver here.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64
COPY --from=build-cuda /opt/pasca /opt/pasca
USER 10001:10001

FROM runtime AS cpu
COPY --from=build-cpu /opt/pasca /opt/pasca
USER 10001:10001
