// SPDX-License-Identifier: GPL-2.0
/* Runs every test. The argument, 1 unless given, multiplies the random ones. */
#include <sys/wait.h>
#include <unistd.h>

#include "sim.h"

#define STEPS 250

#define run(test) (puts(#test), seed(1), test())

static unsigned int rounds = 1;

static void run_workload(unsigned int round)
{
	unsigned int i;

	seed(1 + round);
	workload_start();
	for (i = 0; i < STEPS; i++)
		workload_step();
	workload_finish();
}

static void a_power_cut_at_any_fence_keeps_every_promise(void)
{
	unsigned int i;

	for (i = 0; i < rounds; i++)
		run_workload(i);
	for (i = 0; i < PVM_FENCES; i++)
		expect(fences_passed[i]);
	printf("  %llu images recovered\n", images_checked);
}

static void each_fence_that_is_left_out_is_caught(void)
{
	unsigned int site, round;
	int outcome;

	for (site = 0; site < PVM_FENCES; site++) {
		if (!fork()) {
			omitted_fence = site;
			for (round = 0; round < 4; round++)
				run_workload(round);
			printf("  fence %u was not missed\n", site);
			_exit(0);
		}
		expect(wait(&outcome) > 0);
		expect(WIFEXITED(outcome) && WEXITSTATUS(outcome) == VIOLATION);
	}
}

/* The fuzz target without coverage to guide it, so that any compiler can run it. */
static void randomly_damaged_images_are_refused_or_safe(void)
{
	unsigned int i, state = 1;
	size_t length, at;
	u8 input[60];

	for (i = 0; i < 2000 * rounds; i++) {
		length = 6 * (1 + rand_r(&state) % 10);
		for (at = 0; at < length; at++)
			input[at] = rand_r(&state) >> 8;
		LLVMFuzzerTestOneInput(input, length);
	}
}

static void the_swap_tables_agree_with_an_array(void)
{
	unsigned int i;

	for (i = 0; i < rounds; i++)
		swap_keeps_every_page_and_leaks_nothing();
}

int main(int argc, char **argv)
{
	if (argc > 1)
		rounds = strtoul(argv[1], NULL, 10);
	setbuf(stdout, NULL);
	run(the_allocator_agrees_with_a_bitmap);
	run(each_time_falls_between_its_buckets_edges);
	run(the_swap_tables_agree_with_an_array);
	run(a_power_cut_at_any_fence_keeps_every_promise);
	run(each_fence_that_is_left_out_is_caught);
	run(one_damaged_record_costs_only_its_guid);
	run(neighbouring_heads_rarely_share_a_check);
	run(a_newer_or_resized_pool_is_refused);
	run(what_a_later_module_may_add_is_ignored);
	run(a_load_without_memory_fails_cleanly);
	run(full_tables_refuse_and_recover);
	run(a_power_cut_in_the_upgrade_from_version_1_loses_nothing);
	run(an_unsafe_shutdown_makes_each_region_suspect_until_it_is_trusted);
	run(a_bad_frame_is_never_touched_again_even_after_a_format);
	run(records_that_a_loaded_pool_loses_are_written_again);
	run(randomly_damaged_images_are_refused_or_safe);
	return 0;
}
