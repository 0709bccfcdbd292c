"""Reads a provider as a user names it: NAME[@PACKAGE | +PLUGIN][:OPTION=VALUE]..."""

import re

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from ortdiff.builds.compatibility import BASE_PACKAGE
from ortdiff.builds.providers.model import Option, Provider
from ortdiff.builds.providers.table import FIRST_WITH_PLUGINS, PROVIDERS
from ortdiff.errors import InputError, unknown
from ortdiff.results.measurement import Device

_FORM = re.compile(r"([\w-]+)(?:\s*([@+])\s*([A-Za-z0-9][\w.-]*))?")
_SUFFIX = "ExecutionProvider"
_PLUGIN_PREFIX = "onnxruntime-ep-"
_OFTEN_MEANT = {"gpu": "cuda", "nvidia": "cuda", "onnxruntime-gpu": "cuda", "trt": "tensorrt"}


def find_provider(text: str, place: str) -> Provider:
    # A value may hold colons itself, as in device_type=HETERO:GPU.
    head, *pairs = (part.strip() for part in re.split(r":(?=\s*\w+\s*=)", text))
    form = _FORM.fullmatch(head)
    if form is None:
        examples = "cuda, cuda:device_id=1 or QNNExecutionProvider@onnxruntime-qnn"
        raise InputError(f"{place}: cannot read the provider {text.strip()!r}; write one such as {examples}")
    name, sign, package = form.groups()
    provider = known_provider(name)
    if provider is None:
        provider = _other(name, place, has_package=bool(package))
    if package:
        provider = _from_package(provider, canonicalize_name(package), is_plugin=sign == "+")
    options = [Option(*(side.strip() for side in pair.split("=", 1))) for pair in pairs]
    spelled = ":".join([provider.name, *(f"{option.name}={option.value}" for option in options)])
    return replace(provider, name=spelled, options=(*provider.options, *options))


def known_provider(name: str) -> Provider | None:
    """By its short name or by ORT's, in any case."""
    wanted = name.lower().replace("_", "-").removesuffix(_SUFFIX.lower())
    by_ort_name = (p for p in PROVIDERS.values() if p.ort_name.removesuffix(_SUFFIX).lower() == wanted)
    return PROVIDERS.get(wanted) or next(by_ort_name, None)


def _other(name: str, place: str, has_package: bool) -> Provider:
    if meant := _OFTEN_MEANT.get(name.lower()):
        raise InputError(f"{place}: unknown provider {name!r}; did you mean '{meant}'?")
    if not name.endswith(_SUFFIX) or not has_package:
        error = unknown(place, "provider", name, PROVIDERS)
        hint = f" Any other is given with its package, as Name{_SUFFIX}@PACKAGE."
        raise InputError(f"{error}{hint}") if has_package or name.endswith(_SUFFIX) else error
    return Provider(name=name, ort_name=name, title=name.removesuffix(_SUFFIX), device=Device.OTHER)


def _from_package(provider: Provider, package: str, is_plugin: bool) -> Provider:
    if not (is_plugin or package.startswith(_PLUGIN_PREFIX)):
        if package == provider.package and provider.name in PROVIDERS:
            return provider
        return replace(provider, name=f"{provider.name}@{package}", package=package)
    listed = (p for p in PROVIDERS.values() if (p.ort_name, p.plugin) == (provider.ort_name, package))
    return next(listed, None) or replace(
        provider,
        name=f"{provider.name}+{package}",
        package=BASE_PACKAGE,
        plugin=package,
        since=FIRST_WITH_PLUGINS,
    )
