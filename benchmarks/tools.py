"""Time every tool against a baseline server in the same run.

Authentication, rate-limit accounting, activity and logging are all on. Calls to a tool and to the baseline
alternate in blocks, so both get the same noise. A cell is the median in milliseconds, and its ratio to the baseline.
"""

import random
from contextlib import ExitStack
from statistics import median

from benchmarks import library
from benchmarks.cases import CASES, Case, Meeting
from benchmarks.clients import HttpClient, ModernHttpClient, RestClient, SseClient, StdioClient
from benchmarks.installation import Installation

WARM_UP_CALLS, BLOCK_CALLS = 5, 25
CLIENT_CLASSES: dict[str, type[HttpClient]] = {
    "http": HttpClient,
    "http-2026": ModernHttpClient,
    "sse": SseClient,
    "stdio": StdioClient,
    "actions": RestClient,
}


def measure_case(
    case: Case, client: HttpClient, baseline: HttpClient, meetings: list[Meeting], call_count: int
) -> tuple[float, float]:
    """Return the median milliseconds of the tool, on random meetings, and of the baseline."""
    choose = random.Random(1).choice
    meetings = [meeting for meeting in meetings if meeting["durationMs"] <= case.max_duration_ms]
    tool_ms, baseline_ms = [], []
    for size in (WARM_UP_CALLS, *[BLOCK_CALLS] * max(1, call_count // BLOCK_CALLS)):
        tool_ms += [client.time_call(case.tool, case.build_arguments(client, choose(meetings)))[0] for _ in range(size)]
        baseline_ms += [baseline.time_call("page", {})[0] for _ in range(size)]
    return median(tool_ms[WARM_UP_CALLS:]), median(baseline_ms[WARM_UP_CALLS:])


def print_timing_table(
    install: Installation, cases: list[Case], columns: list[tuple[str, str]], call_count: int
) -> None:
    secrets = {
        "key": install.run_command("key", "create", library.EMAIL, "--access", "write"),
        "token": library.run_fixture(install, "create_tokens").split()[0],
    }
    baseline_port = library.start_baseline_server(install)
    install.start_server()
    with HttpClient(install.port, secrets["key"]) as client:
        meetings = library.list_all_meetings(client)
    headings = "".join(f" {transport}, {credential} |" for transport, credential in columns)
    print(f"\n| Call, {len(meetings)} meetings |{headings}")
    print("|---|" + "---:|" * len(columns))
    baseline_medians = []
    with ExitStack() as stack:
        # Only the stdio bridge is slow to start. Other clients reconnect, because the server closes idle connections.
        bridges = {
            (transport, credential): stack.enter_context(StdioClient(install.port, secrets[credential]))
            for transport, credential in columns
            if transport == "stdio"
        }
        for case in cases:
            if all(meeting["durationMs"] > case.max_duration_ms for meeting in meetings):
                print(f"| {case.label} | no meeting is short enough |")
                continue
            # A case is timed concurrently with the jobs that it enqueues, but not with the previous case's.
            install.wait_for_jobs()
            cells = ""
            for transport, credential in columns:
                with ExitStack() as clients:
                    bridge, secret = bridges.get((transport, credential)), secrets[credential]
                    client = bridge or clients.enter_context(CLIENT_CLASSES[transport](install.port, secret))
                    baseline_class = ModernHttpClient if transport == "http-2026" else HttpClient
                    baseline = clients.enter_context(baseline_class(baseline_port))
                    tool_ms, baseline_ms = measure_case(case, client, baseline, meetings, call_count)
                baseline_medians.append(baseline_ms)
                cells += f" {tool_ms:.1f} ({tool_ms / baseline_ms:.1f}×) |"
            print(f"| {case.label} |{cells}", flush=True)
    print(f"\nThe baseline's median was {median(baseline_medians):.2f} ms.")


def main() -> None:
    parser = library.build_argument_parser(__doc__)
    parser.add_argument("--calls", type=int, default=200, help="timed calls per cell")
    parser.add_argument("--only", nargs="+", default=[], metavar="TOOL")
    parser.add_argument("--transports", nargs="+", default=["http"], choices=CLIENT_CLASSES)
    parser.add_argument("--credentials", nargs="+", default=["key"], choices=("key", "token"))
    options = parser.parse_args()
    cases = [case for case in CASES if case.tool in options.only or not options.only]
    columns = [(transport, credential) for transport in options.transports for credential in options.credentials]
    with library.create_installation(options) as install:
        print_timing_table(install, cases, columns, options.calls)


if __name__ == "__main__":
    main()
