# Reads the output of go test -v, and prints what each failed test logged right
# under its name, with panics and compiler errors. Passing tests' logs are dropped.
/^=== (RUN|PAUSE|CONT|NAME) / { test = $3; next }
/^ *--- FAIL: / { printf "%s\n%s", $0, logged[$3]; next }
/^ *--- (PASS|SKIP): / { next }
/^    / { logged[test] = logged[test] $0 "\n"; next }
/^(ok|FAIL)[ \t]/ { split("", logged) }
{ print }
