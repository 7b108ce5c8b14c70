"""Formats the results as Markdown tables."""

import json
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any

from benchmarking.cases import CASES, STANDARD_SETTINGS
from benchmarking.commands import PEERS
from benchmarking.markdown import format_table

type Record = dict[str, Any]
type Results = dict[str, dict[str, ToolResult]]
"""Keyed by case name, then by tool."""


@dataclass
class ToolResult:
    """One tool's runs of a case."""

    runs: list[Record]

    @property
    def has_failed(self) -> bool:
        """Whether any run ended with an error."""
        return any("error" in run for run in self.runs)

    @property
    def has_timed_out(self) -> bool:
        """Whether any run reached the timeout."""
        return any(run["timed_out"] for run in self.runs)

    @property
    def median_seconds(self) -> float:
        """The median duration of the runs."""
        return median(run["seconds"] for run in self.runs)

    @property
    def quality_scores(self) -> dict[str, float | None]:
        """Each benchmark's mean over the runs, and the mean of those."""
        run_scores = [run["quality"] for run in self.runs if run.get("quality")]
        if not run_scores:
            return {}
        means = {name: _compute_mean([scores[name] for scores in run_scores]) for name in run_scores[0]}
        return means | {"mean": _compute_mean(list(means.values()))}

    def format_time(self) -> str:
        """Return the median time and its range."""
        if self.has_failed:
            return "failed"
        times = [run["seconds"] for run in self.runs]
        if self.has_timed_out:
            return f"over {max(times):g} s"
        time_range = f" ({_format_number(min(times))}–{_format_number(max(times))})" if times[1:] else ""
        note = ", with compiling" if any(run["compiled"] for run in self.runs) else ""
        return f"{_format_number(self.median_seconds)} s{time_range}{note}"

    def format_memory(self) -> str:
        """Return the peak memory in MB, or an empty string if a run did not finish."""
        if self.has_failed or self.has_timed_out:
            return ""
        return f"{max(run['peak_bytes'] for run in self.runs) / 1e6:,.0f}"

    def format_speedup(self, baseline: ToolResult) -> str:
        """Return the speedup over `baseline`, or an empty string if it is unknown."""
        if self.has_failed or baseline.has_failed or self.has_timed_out:
            return ""
        prefix = "over " if baseline.has_timed_out else ""
        return prefix + _format_number(baseline.median_seconds / self.median_seconds)


def format_summary(metrics: Record) -> str:
    """Return the `metrics` of one run as a line."""
    if "error" in metrics:
        return metrics["error"]
    result = ToolResult([metrics])
    memory = result.format_memory()
    scores = "".join(f", {name} {_format_score(score)}" for name, score in result.quality_scores.items())
    return result.format_time() + (memory and f", {memory} MB") + scores


def format_tables(records: list[Record]) -> str:
    """Return all tables for the latest of `records`."""
    results = _select_latest_results(records)
    formatters = _format_time_table, _format_quality_table, _format_thread_table, _format_settings_table
    return "\n\n".join(filter(None, (formatter(results) for formatter in formatters)))


def _compute_mean(scores: list[Any]) -> float | None:
    return None if None in scores else fmean(scores)


def _format_number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _format_score(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _format_settings(settings: Record) -> str:
    return ", ".join(f"{name.replace('_', '-')} {value}" for name, value in settings.items() if value is not None)


def _select_latest_results(records: list[Record]) -> Results:
    """For each case, select w2v's runs from the last invocation, and each peer's last run of the same workload."""
    results = {}
    for case in CASES:
        if w2v_runs := [run for run in records if (run["case"], run["tool"]) == (case.name, "w2v")]:
            start_time, workload = w2v_runs[-1]["start_time"], w2v_runs[-1]["workload"]
            results[case.name] = {"w2v": ToolResult([run for run in w2v_runs if run["start_time"] == start_time])}
            for peer in case.peers:
                if peer_runs := [run for run in records if (run["tool"], run["workload"]) == (peer, workload)]:
                    results[case.name][peer] = ToolResult(peer_runs[-1:])
    return results


def _format_time_table(results: Results) -> str:
    peers = [peer for peer in PEERS if any(peer in by_tool for by_tool in results.values())]
    rows = []
    for name, by_tool in results.items():
        row = [name, by_tool["w2v"].format_time()]
        for peer in peers:
            result = by_tool.get(peer)
            row += [result.format_time(), by_tool["w2v"].format_speedup(result)] if result else ["", ""]
        row.append(" / ".join(result.format_memory() or "-" for result in by_tool.values()))
        scores = [result.quality_scores for result in by_tool.values()]
        rows.append([*row, " / ".join(_format_score(by_name.get("mean")) for by_name in scores) if any(scores) else ""])
    columns = [title for peer in peers for title in (peer, "Ratio")]
    return format_table(["Case", "w2v", *columns, "Peak MB, in that order", "Mean quality, in that order"], rows)


def _format_quality_table(results: Results) -> str:
    """List a run that several cases share only once."""
    entries = {}
    for name, by_tool in results.items():
        for tool, result in by_tool.items():
            if result.quality_scores:
                entries.setdefault(id(result.runs[0]), (name, tool, result.quality_scores))
    titles = list(dict.fromkeys(title for _, _, scores in entries.values() for title in scores))
    rows = (
        [name, tool, *(_format_score(scores.get(title)) for title in titles)] for name, tool, scores in entries.values()
    )
    return format_table(["Case", "Tool", *titles], rows)


def _format_thread_table(results: Results) -> str:
    """Compare the cases that differ only in their thread count."""
    groups: dict[str, dict[int, ToolResult]] = defaultdict(dict)
    for case in CASES:
        is_variant = case.w2v_overrides or case.file_format or case.uses_api or case.has_cold_cache
        if case.name in results and case.task == "train" and not is_variant:
            result = results[case.name]["w2v"]
            workload = result.runs[0]["workload"]
            key = json.dumps(workload | {"settings": workload["settings"] | {"threads": None}}, sort_keys=True)
            groups[key][workload["settings"]["threads"]] = result
    rows = (
        [
            group[1].runs[0]["workload"]["input"],
            str(thread_count),
            result.format_time(),
            result.format_speedup(group[1]),
        ]
        for group in groups.values()
        if 1 in group
        for thread_count, result in sorted(group.items())
    )
    return format_table(["Input", "Threads", "w2v", "Speedup over one thread"], rows)


def _format_settings_table(results: Results) -> str:
    rows = []
    for case in CASES:
        if case.name in results:
            run = results[case.name]["w2v"].runs[0]
            workload, overrides = run["workload"], run["w2v_overrides"]
            standard = STANDARD_SETTINGS if workload["task"] == "train" else {}
            changes = {name: value for name, value in workload["settings"].items() if value != standard.get(name)}
            notes = [_format_settings(overrides), "its own defaults" if None in overrides.values() else "", case.note]
            rows.append([case.name, workload["input"], _format_settings(changes), "; ".join(filter(None, notes))])
    return format_table(["Case", "Input", "Changes for every tool", "For w2v only, and notes"], rows)
