"""What an error looks like in a log. `ci.error_patterns` adds to these.

Each is matched at the start of a line that has lost its indent. A group, if there is one, is the
part that names the error.
"""

# What other tools put before each line: a time, Docker's step, Nix's quote mark, Turborepo's task.
PREFIX = r"\s*(?:\[?\d\d:\d\d:\d\d\]? |\d+s |#\d+ [\d.]+ |> (?!Task)|[@a-z][\w/-]*:[a-z][\w:-]*: )"

TESTS = {
    "pytest": r"((?:FAILED|ERROR) (?:\[[\d.]+s\] )?\S+\.py(?:::[^\s\[]+(?:\[.*?\])?)?)(?: - |$)",
    "pytest's progress": r"(\S+\.py::\S.*) (?:FAILED|ERROR) +\[ *\d+%\]",
    "unittest": r"(?:FAIL|ERROR): \w+ \([\w.]+\).*",
    "Go": r"--- (FAIL: \S+)",
    "gocheck": r"FAIL: \S+\.go:\d+: \S+",
    "Cargo": r"test (\S.*) \.\.\. FAILED",
    "Cargo's summary": r"---- (\S.*) stdout ----",
    "nextest": r"FAIL \[ *[\d.]+s\] (?:\(.*?\) )?(.+)",
    "Jest": r"● (?!Console$|Validation Warning|Deprecation Warning|Test suite failed)(.+)",
    "Vitest": r"FAIL +(?:\S+ +)?\S+\.[cm]?[jt]sx? > .+",
    "JUnit in Maven": r"(?:\[ERROR\] +|Error: +)?(\S+) +(?:-- )?Time elapsed.*<<< (?:FAIL|ERROR)",
    "JUnit in Maven's summary": r"\[ERROR\] {2,}([A-Z][\w$]*[.>][\w$.>]+)",
    "JUnit in Gradle": r"(?!> Task)\S.* > .+ FAILED$",
    "CTest": r"\d+ - (\S.* \((?:Failed|Timeout|SEGFAULT|ILLEGAL|Not Run|\w+ aborted|Exception)\))",
    "CTest's progress": r"\d+/\d+ Test +#\d+: (\S+) [.\w ]*\*\*\*(?!Skipped|Not Run \(Disabled)",
    "GoogleTest": r"(\[  FAILED  \] [\w/]+\.[\w/]+)",
}

COMPILERS = {
    "GCC, Clang, javac, mypy": r"\S+:\d+(?::\d+)?: (?:fatal )?error\b.+",
    "MSVC, TypeScript, C#": r"\S.*\(\d+(?:,\d+)?\) ?: (?:fatal )?error [A-Z]+\d+.+",
    "linkers": r".*(?:undefined reference to |error LNK\d+|error: undefined symbol).+",
    "Go": r"\S+\.go:\d+:\d+: .+",
    "Rust": r"error\[E\d+\]: .+",
    "Maven": r"\[ERROR\] \S+:\[\d+,\d+\] .+",
    "a file of Jest's, which may not have loaded": r"FAIL +(?:\S+ +)?\S+\.[cm]?[jt]sx?\b(?! > )",
    "flake8, Ruff": r"\S+\.pyi?:\d+:\d+: [A-Z]+\d+ .+",
}

# These count only where a log has none of the above.
TOOLS = {
    "exceptions": r"(?:E +)?((?:[\w$]+\.)*\w+(?:Error|Exception): .+)",
    "CMake": r"CMake Error.+",
    "most tools": r"(?:[\w./+-]+: )?(?i:error|fatal|fatal error|panic): .+",
    "shells": r".+: (?:command not found|No such file or directory)$",
}

# That something has failed, and not what. Two such lines are no evidence of one fault.
WRAPPERS = (
    r"(?:exit(?:ed)?|return(?:ed)?|non-zero)(?: with)?(?: error| exit)? (?:code|status)",
    r"could not compile|aborting due to|(?:test|build|command|recipe .*) failed",
    r"subprocess-exited-with-error|operation was canceled|tests? (?:failures|have failed)",
)
