from unittest.mock import Mock

import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.nn.utils import parameters_to_vector

from pasca.sgap.architecture import Settings
from pasca.sgap.heads.base import DivergedError, Examples
from pasca.sgap.heads.curve import STEPS_BETWEEN_CHECKS
from pasca.sgap.heads.training import _Adam
from pasca.sgap.operators import dense_product
from tests.sgap.reference import design_of
from tests.sgap.support import (
    fit,
    network_of,
)


def examples(rows, labelling, seed, shape=(4,)):
    messages = torch.randn(rows, *shape, generator=torch.Generator().manual_seed(seed))
    return Examples(messages, labelling(messages).long())


def halves(labelling, rows=200, shape=(4,)):
    return [examples(rows, labelling, seed, shape) for seed in (1, 2)]


def exclusive_or(messages):
    return messages[:, 0] * messages[:, 1] > 0


def unlearnable(messages):
    return (messages[:, 0] * 1e4).long() % 2


def train(training, validation, seed=0, on_step=lambda: None, prepare=lambda _: None, **point):
    design = design_of(**{"hidden_size": 16, "epochs": 60, "learning_rate": 0.03} | point)
    network = network_of(design, training.inputs.shape[-1], 2, seed)
    prepare(network)
    return network, fit(network, training, validation, design.settings, seed, on_step)


def accuracy(network, examples):
    return (network(examples.inputs).argmax(dim=1) == examples.labels).double().mean().item()


@pytest.mark.parametrize(
    "point",
    [{}, {"batch_size": 64}, {"transform_steps": 10, "dropout": 0, "learning_rate": 0.01}],
    ids=["whole", "batches", "deep"],
)
def test_hidden_layers_learn_what_a_line_cannot(point):
    training, validation = halves(exclusive_or)
    assert accuracy(train(training, validation, **point)[0], validation) > 0.85
    assert accuracy(train(training, validation, transform_steps=1)[0], validation) < 0.7


def test_the_gate_is_trained():
    training, validation = halves(lambda hops: hops[:, :, 0].sum(dim=1) > 0, shape=(3, 4))
    network, _ = train(training, validation, pre_steps=2, message_aggregator="adaptive")
    assert accuracy(network, validation) > 0.85
    assert network.gate.any()


def test_training_stops_early_and_restores_the_best_weights():
    training, validation = halves(unlearnable, rows=60)
    network, curve = train(training, validation, epochs=1000, patience=20, dropout=0)
    best = max(curve, key=lambda check: (check.val_score, -check.val_loss))
    assert best.epoch + 20 <= curve[-1].epoch < 200
    assert accuracy(network, validation) == pytest.approx(best.val_score)
    loss = cross_entropy(network(validation.inputs), validation.labels)
    assert loss.item() == pytest.approx(best.val_loss)


@pytest.mark.parametrize("epochs", [1, STEPS_BETWEEN_CHECKS + 1])
def test_the_last_epoch_is_always_checked(epochs):
    assert train(*halves(exclusive_or), epochs=epochs)[1][-1].epoch == epochs


def test_each_epoch_shuffles_every_row_into_one_batch():
    training, validation = halves(exclusive_or, rows=50)
    batches, on_step = [], Mock()

    def record(_, inputs):
        if torch.is_grad_enabled():
            batches.append(inputs[0][:, 0])

    def watch(network):
        network.register_forward_pre_hook(record)

    train(training, validation, on_step=on_step, prepare=watch, epochs=2, batch_size=16)
    assert len(batches) == on_step.call_count == 8
    assert max(map(len, batches)) <= 16
    first, second = torch.cat(batches).chunk(2)
    assert sorted(first) == sorted(second) == sorted(training.inputs[:, 0])
    assert not torch.equal(first, second)


@pytest.mark.parametrize("batch_size", [64, 2048])
def test_a_seed_repeats_exactly_whatever_the_global_seed(batch_size):
    def run(seed, global_seed):
        state = torch.manual_seed(global_seed).get_state()
        network, curve = train(*halves(exclusive_or), seed, epochs=10, batch_size=batch_size)
        assert torch.equal(torch.get_rng_state(), state)
        return parameters_to_vector(network.parameters()).tolist(), curve

    assert run(1, global_seed=5) == run(1, global_seed=6) != run(2, global_seed=5)


@pytest.mark.parametrize(("class_weights", "expected"), [("none", 0.1), ("balanced", 0.5)])
def test_balanced_weights_give_a_rare_class_an_equal_say(class_weights, expected):
    blank = Examples(torch.zeros(100, 4), (torch.arange(100) < 10).long())
    network, curve = train(blank, blank, transform_steps=1, class_weights=class_weights, epochs=200)
    entropy = torch.distributions.Bernoulli(expected).entropy().item()
    assert curve[-1].train_loss == pytest.approx(entropy, abs=0.01)
    assert network(blank.inputs).softmax(dim=1)[0, 1].item() == pytest.approx(expected, abs=0.03)


def test_a_class_may_have_no_training_rows():
    training, validation = halves(exclusive_or)
    training.labels.zero_()
    network, _ = train(training, validation, class_weights="balanced", epochs=10)
    assert parameters_to_vector(network.parameters()).isfinite().all()


def test_a_loss_that_is_never_finite_is_an_error():
    with pytest.raises(DivergedError, match="lower learning rate"):
        train(*halves(exclusive_or), learning_rate=1e30)


def test_a_late_divergence_keeps_the_last_good_weights():
    training, validation = halves(exclusive_or)
    steps = iter(range(1000))

    def spoil():
        if next(steps) == 3 * STEPS_BETWEEN_CHECKS:
            training.inputs.fill_(torch.nan)

    network, curve = train(training, validation, on_step=spoil)
    assert len(curve) == 3
    assert accuracy(network, validation) == pytest.approx(max(check.val_score for check in curve))


def test_the_fused_step_is_adam():
    settings = Settings(learning_rate=0.05, weight_decay=0.01)
    x, start = torch.randn(2, 30, 30, generator=torch.Generator().manual_seed(0))
    ours, theirs = (start[:, :4].clone().contiguous().requires_grad_() for _ in range(2))
    descend, optimiser = (
        _Adam([ours], settings).descend,
        torch.optim.Adam([theirs], 0.05, weight_decay=0.01),
    )
    for _ in range(5):
        descend(dense_product(x, ours).square().mean())
        optimiser.zero_grad()
        (x @ theirs).square().mean().backward()
        optimiser.step()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize(("rival", "epochs"), [(None, 50), (0.9, 20), (0.01, 50)])
def test_a_training_far_behind_a_cheaper_model_stops_early(rival, epochs):
    inputs = torch.randn(200, 3, generator=torch.Generator().manual_seed(0))
    examples = Examples(inputs, inputs.argmax(dim=1))

    def last_epoch(rate):
        design = design_of(transform_steps=1, learning_rate=rate)
        network = network_of(design, 3, 3)
        return fit(network, examples, examples, design.settings, 0, rival_score=rival)[-1].epoch

    assert last_epoch(1e-9) == epochs
    assert last_epoch(0.05) > 50
