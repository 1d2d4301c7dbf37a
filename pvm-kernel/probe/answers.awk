# SPDX-License-Identifier: GPL-2.0
# Reads what the compiler said of probe.c, and then probe.c. Prints a macro for each function of which
# it said nothing. If that tells nothing, it shows what was said, and fails.

FILENAME == ARGV[1] {
	said = said $0 "\n"
	if (match($0, /probe\.c:[0-9]+:[0-9]+:/))
		faulty[substr($0, RSTART + length("probe.c:")) + 0] = 1
	if (/fatal error/)
		stopped = 1
	next
}

match($0, / has_[a-z0-9_]+\(/) && /^static/ {
	name = toupper(substr($0, RSTART + 1, RLENGTH - 2))
	has[name] = 1
}

name && FNR in faulty {
	has[name] = 0
}

/^}/ {
	if (has[name])
		print "#define PVMEM_" name
	name = ""
}

END {
	if (stopped || !has["HAS_PAGES"] || has["HAS_NONSENSE"]) {
		print said "error: cannot tell which interfaces this kernel has" >"/dev/stderr"
		exit 1
	}
}
