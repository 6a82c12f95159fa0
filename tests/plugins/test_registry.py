import shutil
import sys

import pytest

import leaflight
from leaflight import ImageClassifier, LeaflightError, plugins

BACKBONES, SAMPLERS = plugins.BACKBONES, plugins.SAMPLERS


def classifier(backbone, **options):
    return ImageClassifier("binary", ["a", "b"], backbone, image_size=16, pretrained=False, backbone_options=options)


@pytest.mark.parametrize("source", ["import not_installed", "raise SystemExit(3)", "def (", "", "Net = 3"])
def test_a_broken_plugin_is_named_and_breaks_nothing_else(install, cli, capsys, source):
    install("bad-nets", source, {BACKBONES: {"bad": "bad_nets:Net"}})
    cli("plugins")
    assert ["bad", "bad-nets"] in [line.split() for line in capsys.readouterr().out.splitlines()]
    classifier("small_cnn")
    assert "bad_nets" not in sys.modules
    with pytest.raises(LeaflightError, match="'bad' of bad-nets is broken"):
        classifier("bad")


def test_a_plugin_that_fails_to_build_is_named(install):
    install("bad-nets", "def net(**options): return 1 / 0", {BACKBONES: {"bad": "bad_nets:net"}})
    with pytest.raises(LeaflightError, match=r"'bad' of bad-nets failed.*ZeroDivisionError"):
        classifier("bad")


def test_two_packages_with_one_name(install):
    install("rival", "", {BACKBONES: {"small_cnn": "rival:Net"}})
    with pytest.raises(LeaflightError, match="all provide 'small_cnn'") as error:
        classifier("small_cnn")
    assert "rival" in str(error.value)


def test_misspelt_names_and_options_get_suggestions(guide_plugin):
    with pytest.raises(LeaflightError, match="Did you mean two_layers"):
        classifier("twolayers")
    with pytest.raises(LeaflightError, match="Did you mean resnet18"):
        classifier("resnett18")
    with pytest.raises(LeaflightError, match="Did you mean random_share"):
        plugins.create(SAMPLERS, "random-share")
    with pytest.raises(LeaflightError, match=r"'widht'.*It takes image_size, pretrained, width"):
        classifier("two_layers", widht=3)


def test_options_may_be_called_name_and_group(install):
    install("echo", "def echo(name, group): return name, group", {SAMPLERS: {"echo": "echo:echo"}})
    assert plugins.create(SAMPLERS, "echo", name="n", group="g") == ("n", "g")


def test_a_checkpoint_names_its_missing_package(guide_plugin, cli):
    cli("fit", "photos", "--config", "plugin.yaml", "--out", "run", "--trainer.max_epochs", 1)
    shutil.rmtree(guide_plugin)
    with pytest.raises(LeaflightError, match="Install the package my-plugin"):
        leaflight.load("run")
