"""`workbench lab`."""

from typing import Annotated

from cyclopts import Parameter


def lab(*arguments: Annotated[str, Parameter(allow_leading_hyphen=True)]) -> None:
    """Open JupyterLab on the first tutorial.

    The tutorials are copied to workbench-tutorials/ in the folder that JupyterLab serves,
    by default the current one. Your edits are never overwritten.

    Parameters
    ----------
    arguments
        Passed on to JupyterLab, such as a folder, --port=9000 or --no-browser.
    """
    from jupyterlab.labapp import LabApp

    from workbench.server import tutorials

    LabApp.launch_instance(
        [
            *arguments,
            "--allow-root",
            "--NetWorkbench.copy_tutorials=True",
            f"--LabApp.default_url=/lab/tree/{tutorials.FIRST}",
        ]
    )
