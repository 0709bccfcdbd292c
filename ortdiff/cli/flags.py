"""The arguments and flags that the measuring commands share, declared once."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Context, Option

from ortdiff.errors import InputError
from ortdiff.targets.options import Options

Target = Annotated[
    str | None,
    Argument(
        metavar="TARGET",
        help="A model; a program (.py, .ipynb, .md, .js, .java, .c, .cc), with its arguments after --; "
        "a scenario file or name; or a matrix .toml. Or leave it out, and give a command after --.",
    ),
]
Versions = Annotated[
    list[str] | None,
    Option(
        metavar="SPEC",
        help="Builds with commas (1.20.1, 1.20, latest, current, nightly, a wheel, a python), "
        "1.20-1.22, 1.31+, '>=1.18,<1.22', all (the default of a search), or minors (of 'run'). Repeatable.",
    ),
]
Providers = Annotated[
    list[str] | None,
    Option(
        metavar="NAMES",
        help="With commas: cpu (the default), another that 'ortdiff doctor' lists, one with options "
        "(cuda:device_id=1), or NameExecutionProvider@PACKAGE. Repeatable.",
    ),
]
# A list, so that a second provider is refused and not dropped.
Provider = Annotated[
    list[str] | None, Option(metavar="NAME", help="cpu (the default), or another as for 'run'.")
]
Format = Annotated[
    str | None, Option(metavar="NAME", help="terminal (the default), markdown, html, csv or junit.")
]
Outputs = Annotated[
    list[str] | None,
    Option(
        "--output", "-o", metavar="FILE", help="Write a report, in --format or as the name ends. Repeatable."
    ),
]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Also show the method and the caveats.")]


def joined(values: list[str] | None) -> str | None:
    """The values of a repeated flag, as if they had been given once, with commas."""
    return ",".join(values) if values else None


def _text(metavar: str, help_text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help_text, show_default=False)


def _options(
    context: Context,
    json: Annotated[str | None, _text("FILE", "Save the result here, not in the cache.")] = None,
    export_repro: Annotated[
        str | None, _text("DIR", "Write a folder that shows the growth without ortdiff.")
    ] = None,
    include_source: Annotated[
        bool, Option("--include-source", help="Put the target's code into reports and the result.")
    ] = False,
    stdin: Annotated[str | None, _text("FILE", "The target's standard input (default: empty).")] = None,
    block: Annotated[
        list[str] | None, _text("N[,N]", "Which Python blocks of a Markdown file to run.")
    ] = None,
    pattern: Annotated[
        list[str] | None,
        _text("NAMES", "The loop: run (the default), sessions, reload, shapes, threads or iobinding."),
    ] = None,
    dim: Annotated[list[str] | None, _text("AXIS=N..M", "The size, or the sizes, of an axis.")] = None,
    range: Annotated[list[str] | None, _text("INPUT=A..B", "The values of an input.")] = None,
    inputs: Annotated[
        list[str] | None,
        _text("PATHS", "Recorded inputs: .npz files or ONNX test data, or a folder of them."),
    ] = None,
    prepare: Annotated[list[str] | None, _text("COMMAND", "Run this once for each build.")] = None,
    count: Annotated[str | None, _text("REGEX", "The lines of output that mark iterations.")] = None,
    load: Annotated[
        str | None, _text("COMMAND", "The target is a server, and this is a round of load.")
    ] = None,
    ready: Annotated[
        str | None, _text("URL|REGEX", "When the server is ready (default: it listens).")
    ] = None,
    exit_check: Annotated[bool, Option("--exit-check", help="Also run under LeakSanitizer.")] = False,
    timeout: Annotated[str | None, _text("TIME", "Time limit of one cell (default 60s).")] = None,
    max_memory: Annotated[str | None, _text("SIZE", "RSS limit of one cell (default up to 4GiB).")] = None,
    iterations: Annotated[str | None, _text("N", "Run exactly this many steps, such as 10k.")] = None,
    duration: Annotated[str | None, _text("TIME", "Run for this long, such as 1h30m.")] = None,
    rate: Annotated[str | None, _text("N", "Take this many steps a second.")] = None,
    threshold: Annotated[str | None, _text("SIZE", "Growth an iteration that is not a leak.")] = None,
    ignore: Annotated[
        list[str] | None,
        _text("TEXT", "Leave out the growth of this package, library or holder. Repeatable."),
    ] = None,
    settings: Annotated[
        list[str] | None, _text("NAME=A,B", "A setting, with a column for each value.", "--set")
    ] = None,
    with_packages: Annotated[
        list[str] | None, _text("REQUIREMENT", "Also install this package.", "--with")
    ] = None,
    requirements: Annotated[
        list[str] | None, _text("FILE", "Also install these packages.", "-r", "--requirements")
    ] = None,
    project: Annotated[
        str | None, _text("DIR", "Use this Python project's source and pins; its ORT is the build 'current'.")
    ] = None,
    package: Annotated[
        str | None, _text("NAME", "The builds are this Python package's releases, and ORT is held at one.")
    ] = None,
    ort: Annotated[
        str | None, _text("BUILD", "The ORT for --package (default: your pin, or the newest that fits).")
    ] = None,
    seed: Annotated[int, _text("N", "Seeds random and numpy.random (default 0).")] = 0,
    jobs: Annotated[int | None, _text("N", "Cells at a time (default one a core).", "--jobs", "-j")] = None,
    shard: Annotated[str | None, _text("I/N", "Measure only this part of the cells, such as 2/4.")] = None,
    scheduler: Annotated[
        str | None, _text("ADDRESS", "Run the cells on this Dask scheduler's workers.")
    ] = None,
    fresh: Annotated[bool, Option("--fresh", help="Do not resume an interrupted run.")] = False,
    force: Annotated[bool, Option("--force", help="Try providers that seem unable to run here.")] = False,
    host_only: Annotated[bool, Option("--host-only", help="Judge host memory alone, not the GPU's.")] = False,
    no_cuda_wheels: Annotated[
        bool, Option("--no-cuda-wheels", help="Use the CUDA and cuDNN of this machine.")
    ] = False,
    no_python_downloads: Annotated[
        bool, Option("--no-python-downloads", help="Use only the Pythons on this machine.")
    ] = False,
    nightly_index: Annotated[str | None, _text("URL", "Where 'nightly' is looked up.")] = None,
) -> Options:
    axes: dict[str, str] = {}
    for text in settings or ():
        name, equals, values = text.partition("=")
        if not equals:
            raise InputError(f"--set: expected NAME=A,B such as enable_mem_pattern=true,false, not {text!r}")
        axes[name] = f"{axes[name]},{values}" if name in axes else values
    return Options(
        json=json,
        export_repro=export_repro,
        include_source=include_source,
        stdin=stdin,
        arguments=context.obj or (),
        block=joined(block),
        pattern=pattern or (),
        dim=dim or (),
        range=range or (),
        inputs=inputs,
        prepare=prepare or (),
        count=count,
        load=load,
        ready=ready,
        exit_check=exit_check,
        seed=seed,
        timeout=timeout,
        max_memory=max_memory,
        iterations=iterations,
        duration=duration,
        rate=rate,
        threshold=threshold,
        ignore=ignore or (),
        settings=axes,
        with_packages=with_packages or (),
        requirements=requirements or (),
        project=project,
        package=package,
        ort=ort,
        jobs=jobs,
        shard=shard,
        scheduler=scheduler,
        fresh=fresh,
        force=force,
        host_only=host_only,
        cuda_wheels=not no_cuda_wheels,
        python_downloads=not no_python_downloads,
        nightly_index=nightly_index,
    )


def with_options(command: Callable[..., int]) -> Callable[..., int]:
    """Give a command the shared flags, and TARGET, its first argument. It gets the flags as `options`."""
    shared = inspect.signature(_options).parameters

    @functools.wraps(command)
    def with_flags(**given: Any) -> int:
        options = _options(**{flag: given.pop(flag) for flag in shared})
        if given["target"] is None:  # what follows -- is then the command
            given["target"], options = options.arguments, dataclasses.replace(options, arguments=())
        return command(**given, options=options)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
    own[0] = own[0].replace(annotation=Target, default=None)
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]
    with_flags.__dict__["__signature__"] = inspect.Signature(parameters)
    with_flags.__annotations__ = {p.name: p.annotation for p in parameters}
    return with_flags
