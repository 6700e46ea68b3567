"""The `describe` command."""

from pathlib import Path

from ..files.cases import MODEL_LABELLED
from ..hint_writing.batches import BATCH_SIZE, BatchWriter, WritingReport
from ..hint_writing.cases_file import CasesFile
from ..hint_writing.hints_file import HintsFile
from ..hint_writing.writing import documents_of, fill_cases, fill_hints
from .models import load_model
from .output import Exit, note, say
from .sources import opened


def run_describe(
    file: Path, model_name: str, output: Path, cases: Path | None, batch_size: int | None
) -> int:
    paths = [each.expanduser().resolve() for each in (file, output, cases) if each]
    if len(set(paths)) < len(paths):
        raise ValueError("FILE, --output and --cases must be different files.")
    writer = BatchWriter(load_model(model_name), batch_size or BATCH_SIZE)
    hints_file, cases_file = HintsFile(output), CasesFile(cases) if cases else None
    with opened(file) as source:
        documents = documents_of(source.tools)
    if not documents:
        note("There are no tools to describe.")
        return source.exit_code or Exit.NOTHING_FOUND
    try:
        # Asking for the outdated cases now also shows whether their file can be written.
        queries = cases_file.queries_kept(cases_file.outdated(documents)) if cases_file else ()
        reports = [fill_hints(hints_file, documents, writer, queries)]
        _show(reports[0], f"hints to {output}", len(documents))
        if cases_file and not reports[0].stopped:
            reports.append(fill_cases(cases_file, documents, writer, hints_file))
            _show(reports[1], f"{MODEL_LABELLED} cases to {cases}", len(documents))
    except KeyboardInterrupt:
        note("Interrupted. The finished batches are saved. Run the command again for the rest.")
        raise
    if cases_file and not source.errors and (absent := cases_file.absent_tools(documents)):
        note(f"warning: eval will refuse the cases of tools that are gone: {', '.join(absent)}.")
    if any(report.failed for report in reports):
        note("Run the command again to ask only about the tools that failed.")
        return Exit.SERVICE_FAILED
    use = f"eval {file} {cases}" if cases else f"search {file} QUERY"
    say(f"Next: langchain-toolsearch {use} --hints {output}")
    return source.exit_code


def _show(report: WritingReport, what: str, total: int) -> None:
    for problem in report.problems():
        note(f"error: {problem}")
    untouched = total - report.written - len(report.failed)
    counts = {"up to date or written by you": untouched, "failed": len(report.failed)}
    rest = ", ".join(f"{count} {state}" for state, count in counts.items() if count)
    say(f"Wrote {what} for {report.written} of {total} tools{f' ({rest})' if rest else ''}.")
