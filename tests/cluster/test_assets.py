import yaml
from ray.autoscaler._private.util import prepare_config, validate_config

from tests.support import ROOT


def test_the_launcher_config_meets_rays_schema():
    config = yaml.safe_load((ROOT / "cluster/hosts.yaml").read_text())
    validate_config(prepare_config(config))  # as `ray up` does
    assert config["max_workers"] == len(config["provider"]["worker_ips"])


def test_the_rayjob_keeps_its_run_on_the_persistent_volume():
    claim, job = yaml.safe_load_all((ROOT / "cluster/rayjob.yaml").read_text())
    pod = job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]
    (volume,), (mount,) = pod["volumes"], pod["containers"][0]["volumeMounts"]
    assert volume["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
    assert mount["name"] == volume["name"]
    assert f"--out {mount['mountPath']}/" in job["spec"]["entrypoint"]
