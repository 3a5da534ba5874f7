"""What an error looks like in a log. `ci.error_patterns` adds to these.

Each is matched at the start of a line that has lost its indent. A group, if there is one, is the
part that names the error.
"""

# What other tools put before each line: a time, Docker's step, Nix's quote mark, Turborepo's task.
PREFIX = (
    r"\s*(?:\[?\d\d:\d\d:\d\d\]? |\[? *\d+s\]? |#\d+ [\d.]+ |[\w.-]*> (?!Task)"
    r"|[@a-z][\w/-]*:[a-z][\w:-]*: )"
)

TESTS = {
    "pytest": r"((?:FAILED|ERROR) (?:\[[\d.]+s\] )?\S+\.py(?:::[^\s\[]+(?:\[.*?\])?)?)(?: - |$)",
    "pytest, with a long or odd name": r"(?:FAILED|ERROR) \S+\.\w+::.+",
    "pytest's progress": r"(\S+\.py::\S.*) (?:FAILED|ERROR) +\[ *\d+%\]",
    "unittest": r"(?:FAIL|ERROR): \w+ \([\w.]+\).*",
    "nose": r"(?:FAIL|ERROR): (?:(?:\w+\.)+test\w*$|[Tt]est(?!s? fail).+)",
    "Go": r"--- (FAIL: \S+)",
    "gocheck": r"FAIL: \S+\.go:\d+: \S+",
    "Cargo": r"test (\S.*) \.\.\. FAILED",
    "Cargo's summary": r"---- (\S.*) stdout ----",
    "nextest": r"FAIL \[ *[\d.]+s\] (?:\(.*?\) )?(.+)",
    "Jest": r"● (?!Console$|Validation Warning|Deprecation Warning|Test suite failed)(.+)",
    "Vitest": r"FAIL +(?:\S+ +)?\S+\.[cm]?[jt]sx? > .+",
    "JUnit in Maven": r"(?:\[ERROR\] +|Error: +)?(\S+) +(?:-- )?Time elapsed.*<<< (?:FAIL|ERROR)",
    "JUnit in Maven's summary": r"\[ERROR\] {2,}([A-Z][\w$]*[.>][\w$.>]+)",
    "JUnit in Maven 2": r"(?:Failed tests: +)?(\w+\([\w.$]+Test\w*\))(?::|$)",
    "JUnit in Gradle": r"(?!> Task)\S.* > .+ FAILED$",
    "CTest": r"\d+ - (\S.* \((?:Failed|Timeout|SEGFAULT|ILLEGAL|Not Run|\w+ aborted|Exception)\))",
    "CTest's progress": r"\d+/\d+ Test +#\d+: (\S+) [.\w ]*\*\*\*(?!Skipped|Not Run \(Disabled)",
    "GoogleTest": r"(\[  FAILED  \] [\w/]+\.[\w/]+)",
}

# These list no failures at the end of a run, so the end of a long log may lack some.
WITHOUT_SUMMARY = ("Go", "gocheck", "JUnit in Gradle")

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

# Tests as their details name them, for a log that has none of the above.
HEADINGS = {
    "pytest": r"_{3,} ((?:ERROR |\w*\.?test).*?) _{3,}$",
    "testify": r"Test:\s+(Test\S+)$",
}

TOOLS = {
    "exceptions": r"(?:E +)?((?:[\w$]+\.)*\w+(?:Error|Exception): .+)",
    "CMake": r"CMake Error.+",
    "most tools": r"(?:[\w./+-]+: )?(?i:error|fatal|fatal error|panic): .+",
    "shells": r".+: (?:command not found|No such file or directory)$",
}

# Why a test failed, or that the run broke off. These are compared, and are no error by themselves.
REASONS = {
    "pytest": r"E  .+|(?:FAILED|ERROR) .+ - .+",
    "exceptions": r"(?:Caused by: )?[\w$.]+(?:Error|Exception|Failure)\b.*",
    "Go": r"\S+_test\.go:\d+: .+",
    "Rust": r"thread .*?(panicked at .+)",
    "values": r"(?i:expected|received|actual|left|right|which is|got|want) *:.+",
    "Jest": r"expect\(.+|thrown: .+|Cannot find module .+",
    "JUnit in Maven": r"\[ERROR\]  .+",
    "GoogleTest": r"\S+:\d+: Failure",
    "crashes": r".*(Segmentation fault|core dumped|Fatal Python error.*|\bKilled\b|Sanitizer: \S+)",
}

# That something has failed, and not what. Two such lines are no evidence of one fault.
WRAPPERS = (
    r"(?:exit(?:ed)?|return(?:ed)?|non-zero)(?: with)?(?: error| exit)? (?:code|status)",
    r"could not compile|aborting due to|(?:test|build|command|recipe .*) failed",
    r"subprocess-exited-with-error|operation was canceled|tests? (?:failures|have failed)",
)
