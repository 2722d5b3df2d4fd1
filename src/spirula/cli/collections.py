"""`spirula duplicates` and `groups`, which look at a whole collection."""

from pathlib import Path
from typing import Annotated

from typer import Option

import spirula
from spirula.cli import console, files, options, outputs
from spirula.cli.search import DEFAULT_INDEX
from spirula.wording import counted

_MAX_LISTED_OUTLIERS = 20


def duplicates(
    index_file: options.IndexFile = DEFAULT_INDEX,
    similar: Annotated[bool, Option("--similar", help="Also list bursts and near-twins, which are no copies.")] = False,
    html: options.HtmlReport = None,
    force: options.Force = False,
    as_json: options.Json = False,
    explain: Annotated[bool, Option("--explain", help="In JSON, give each copy's size and differences too.")] = False,
    jobs: options.Jobs = None,
) -> None:
    """List the files in an index that hold the same picture.

    The first of each group is the best to keep. Nothing is deleted.

    Examples:
      spirula duplicates
      spirula duplicates --similar --html duplicates.html
      spirula duplicates --index scans.index --json --explain
    """
    report = outputs.report(html, force, index_file)
    with spirula.Index(index_file, create=False) as opened:
        copies = opened.copies(jobs, console.progress)
        similar_sets = opened.similar(jobs, console.progress) if similar else []
    if report:
        from spirula.reports.collections import write_duplicates

        with report.writing() as path:
            write_duplicates(path, copies, similar_sets, jobs)
    if as_json:
        listed = [[each._asdict() if explain else each.path for each in group] for group in copies]
        console.print_json({"duplicates": listed, "similar": similar_sets} if similar else listed)
        return
    if copies:
        rows = (
            (number, files.short(each.path), f"{each.width}×{each.height}", f"{each.bytes:,}", each.summary)
            for number, group in enumerate(copies, 1)
            for each in group
        )
        console.table(["group", "image", "pixels", "bytes", "differences"], rows)
    else:
        console.line("No duplicates.")
    if similar_sets:
        console.line("Similar, but not copies:", gap=True)
        members = ((number, files.short(path)) for number, group in enumerate(similar_sets, 1) for path in group)
        console.table(["set", "image"], members)
    elif similar:
        console.line("No similar pictures.", gap=True)


def groups(
    index_file: options.IndexFile = DEFAULT_INDEX,
    count: Annotated[
        int | None, Option("--count", "-n", min=1, metavar="N", help="The number of groups.", show_default="as suits")
    ] = None,
    folder: options.Within = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Also write a .csv file that train reads.")
    ] = None,
    html: options.HtmlReport = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Sort the indexed images into groups of like ones.

    Examples:
      spirula groups --html groups.html
      spirula groups --count 10 -o labels.csv
    """
    table = outputs.optional(output, "table of groups", (".csv",), force, index_file)
    report = outputs.report(html, force, index_file)
    with spirula.Index(index_file, create=False) as opened:
        found = opened.groups(count, folder=folder)
    digits = len(str(len(found)))
    named = {f"group-{number:0{digits}}": group for number, group in enumerate(found, 1)}
    if table:
        outliers = set(found.odd)
        with table.writing() as path:
            rows = ((files.short(each), name, each in outliers) for name, group in named.items() for each in group)
            files.write_image_table(path, ["path", "label", "unknown"], rows)
    if report:
        from spirula.reports.collections import write_groups

        with report.writing() as path:
            write_groups(path, named, found.odd)
    if as_json:
        console.print_json({"groups": found, "odd": found.odd})
        return
    summary = ((name, len(group), files.short(group[0])) for name, group in named.items())
    console.table(["group", "images", "most typical"], summary)
    if found.odd:
        heading = f"{counted(len(found.odd), 'odd one')} out"
        if len(found.odd) > _MAX_LISTED_OUTLIERS:
            heading += f", of which the oddest {_MAX_LISTED_OUTLIERS} are"
        console.line(f"{heading}:", gap=True)
        for path in found.odd[:_MAX_LISTED_OUTLIERS]:
            console.line(files.short(path))
