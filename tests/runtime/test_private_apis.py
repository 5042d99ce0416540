"""Each of these fails when a library changes the private API that we use."""

import inspect
import re

from raysys.runtime import private_apis
from tests.support import ROOT


def test_no_other_module_uses_one():
    private = re.compile(
        r"(ray|transformers|vllm|torch\.ops)[\w.]*\._[a-z]|__internal|\._supports_"
    )
    users = {f.name for f in ROOT.glob("raysys/**/*.py") if private.search(f.read_text())}
    assert users == {"private_apis.py"}


def test_ray_takes_the_loopback_address_when_told(monkeypatch):
    from ray._private import ray_constants, services

    assert "ray_constants.ENABLE_RAY_CLUSTER" in inspect.getsource(services.get_node_ip_address)
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    private_apis.keep_ray_on_loopback()
    assert ray_constants.ENABLE_RAY_CLUSTER is False


def test_the_logs_folder_and_the_heads_resource_are_rays(cluster):
    import ray

    assert (private_apis.ray_logs_folder() / "raylet.out").exists()
    assert private_apis.HEAD_NODE in ray.cluster_resources()


def test_a_replicas_port_is_bound_through_the_function_that_we_replace(monkeypatch):
    from ray.serve._private import replica

    assert re.search(r"(?<![.\w])add_port_to_grpc_server\(", inspect.getsource(replica))
    monkeypatch.setattr(replica, "add_port_to_grpc_server", lambda _, address: address)
    private_apis.bind_replica_to("127.0.0.1")
    assert replica.add_port_to_grpc_server(None, "[::]:0") == "127.0.0.1:0"


def test_transformers_says_which_models_obey_a_mask():
    import transformers

    assert private_apis.obeys_attention_mask(transformers.Qwen3ForCausalLM)
    assert not private_apis.obeys_attention_mask(transformers.BloomForCausalLM)


def test_a_packed_layer_gives_what_it_gave():
    import torch

    torch.manual_seed(0)
    model, rows = torch.nn.Sequential(torch.nn.Linear(24, 8)), torch.randn(3, 5, 24)
    with torch.no_grad():
        expected = model(rows)
        private_apis.pack_for_cpu(model)
        torch.testing.assert_close(model(rows), expected)


def test_transformers_says_which_attention_a_model_uses():
    import transformers

    config = transformers.Qwen3Config(hidden_size=8, vocab_size=8, num_hidden_layers=0)
    model = transformers.Qwen3ForCausalLM(config)
    assert private_apis.uses_sdpa(model)
    model.set_attn_implementation("eager")
    assert not private_apis.uses_sdpa(model)
