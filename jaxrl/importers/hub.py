"""`hf://OWNER/REPO[@REVISION][/FILE]`: an agent published on the Hugging Face Hub."""

import glob
import posixpath
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from jaxrl.errors import InputError, require

PREFIX = "hf://"
_SETTINGS = ("*.yml", "*monitor.csv", "params.txt", "README.md", "*vec*normalize*.pkl")
_NOT_AGENTS = ("train_eval_metrics.zip",)  # rl-zoo uploads its logs under this name.


class Download(NamedTuple):
    repository: str  # With `datasets/` or `spaces/` first, if it is one of those.
    folder: Path  # In the Hub's cache, and named after the commit.
    path: Path  # The file that was asked for, or else the folder.

    def address(self, file: Path) -> str:
        """An address that will always give this version of `file`."""
        inside = file.relative_to(self.folder).as_posix()
        return f"{PREFIX}{self.repository}@{self.folder.name}/{inside}"


def download(address: str, checkpoints: Iterable[str]) -> Download:
    """Fetch the named file, or the top folder's `checkpoints`, with the settings beside them."""
    try:
        from huggingface_hub import parse_hf_uri, snapshot_download
    except ImportError:
        raise InputError("hf:// needs an extra: pip install 'jaxrl[hub]'") from None
    wrong_form = f"{address} is not of the form hf://OWNER/REPO or hf://OWNER/REPO/FILE"
    try:
        uri = parse_hf_uri(address.rstrip("/"))
    except ValueError:
        raise InputError(wrong_form) from None
    file = uri.path_in_repo
    require(uri.is_repo and ".." not in file.split("/"), wrong_form)
    repository = uri.id if uri.type == "model" else f"{uri.type}s/{uri.id}"
    beside = glob.escape(posixpath.dirname(file))
    wanted = [glob.escape(file)] if file else [*checkpoints]
    # Exporters put an ONNX model's weights in NAME.onnx.data, NAME.onnx_data or NAME.data.
    stems = [name.removesuffix(".onnx") for name in wanted if name.endswith(".onnx")]
    wanted += [stem + ending for stem in stems for ending in (".onnx[._]data*", ".data")]
    try:
        folder = snapshot_download(
            uri.id,
            repo_type=uri.type,
            revision=uri.revision,
            allow_patterns=[*wanted, *(posixpath.join(beside, name) for name in _SETTINGS)],
            ignore_patterns=None if file else ["*/*", *_NOT_AGENTS],
        )
    except Exception as error:  # Its errors share no class, across its releases and HTTP libraries.
        if isinstance(error, OSError) and error.errno:
            raise
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"cannot download {address}: {cause}") from error
    path = Path(folder, file)
    if not path.exists() or (file and path.is_dir()):
        raise InputError(f"{PREFIX}{repository} has no {f'file {file}' if file else 'checkpoint'}")
    return Download(repository, Path(folder), path)
