// SPDX-License-Identifier: GPL-2.0
#include <err.h>

#include "reader.h"

int main(int argc, char **argv)
{
	static struct pvm_pool pool;
	struct summary summary = {};

	if (argc != 2 || strcmp(argv[1], PROTOCOL))
		errx(2, "this is only for `pvmemctl rescue`, of the same release");
	load_image(&pool, &summary);
	report(&pool, &summary);
	return 0;
}
