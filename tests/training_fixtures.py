"""Input files and command lines that the tests of `desim train` share."""

from harness import EXAMPLES, run_for_json, run_graph

TRAINING = EXAMPLES / "training"
LLAMA = TRAINING / "llama3-8b.yaml"
MIXTRAL = TRAINING / "mixtral-8x7b.yaml"
A100 = TRAINING / "a100-cluster.yaml"
H100 = TRAINING / "h100-cluster.yaml"
ONE_SEQUENCE = "--micro-batch 1 --global-batch 1"


def write_text(path, text):
    path.write_text(text)
    return path


def copy_with_line(directory, original, line):
    return write_text(directory / original.name, f"{original.read_text()}{line}\n")


def make_train_command(model, flags=ONE_SEQUENCE, hardware=H100, settings=()):
    return ["train", model, "--hardware", hardware, *flags.split(),
            *(word for setting in settings for word in ("--set", setting))]


def run_train(*arguments, env=None, **keywords):
    """The workload's report, for the arguments of make_train_command()."""
    return run_for_json(*make_train_command(*arguments, **keywords), env=env)["results"]["workload"]


def run_workload(graph, *settings):
    return run_graph(graph, *settings)["results"]["workload"]
