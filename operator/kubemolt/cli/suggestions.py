"""Points the commands that kubemolt suggests at the cluster that it was asked about."""

import re
import shlex

from kubemolt.cli.options import Flags

_VERBS = "-n|migrate|approve|status|undo|doctor|enable|crds|apply|delete|create"
_PROGRAM = re.compile(rf"(?:^|(?<=[:|] ))(kubemolt|kubectl|helm)(?= ({_VERBS})\b)")
_HELMS = {"--context": "--kube-context", "--as": "--kube-as-user"}


def aimed(text: str, flags: Flags) -> str:
    """Otherwise one that is pasted would act on the current context."""
    given = {"--kubeconfig": flags.kubeconfig, "--context": flags.context, "--as": flags.user}

    def with_options(program: re.Match[str]) -> str:
        spelt = _HELMS if program[0] == "helm" else {}
        return shlex.join([program[0], *(f"{spelt.get(key, key)}={value}" for key, value in given.items() if value)])

    return _PROGRAM.sub(with_options, text)
