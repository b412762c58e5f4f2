import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from tests.support import ROOT


def test_the_launcher_config_meets_rays_schema():
    config = yaml.safe_load((ROOT / "cluster/hosts.yaml").read_text())
    validate_config(prepare_config(config))  # as `ray up` does
    assert config["max_workers"] == len(config["provider"]["worker_ips"])


def test_the_rayjob_has_its_config_from_the_start_and_owns_no_results():
    (job,) = yaml.safe_load_all((ROOT / "cluster/rayjob.yaml").read_text())
    pod = job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]
    (volume,), (mount,) = pod["volumes"], pod["containers"][0]["volumeMounts"]
    assert "configMap" in volume and mount["name"] == volume["name"]
    assert f"run {mount['mountPath']}/search.toml --out s3://" in job["spec"]["entrypoint"]
