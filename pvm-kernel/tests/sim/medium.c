// SPDX-License-Identifier: GPL-2.0
/*
 * The power-cut simulator. Until its own thread fences, each 8-byte word of a write may
 * or may not have reached the medium, whatever became of the others.
 *
 * An image is made in place and undone afterwards, so cuts can nest.
 */
#include "sim.h"

struct write {
	u64 *word;
	u64 old;
	u64 new;
	unsigned int thread;
};

struct log {
	struct write *writes;
	size_t count;
	size_t room;
};

u8 *medium;
enum pvm_fence omitted_fence = PVM_FENCES;
u64 fences_passed[PVM_FENCES];
void (*before_fence)(void);

static struct log unfenced, trail;
static unsigned int thread, trials;
static size_t trial_start;

static void append(struct log *log, u64 *word, u64 new)
{
	if (log->count == log->room) {
		log->room = 2 * log->room + 64;
		log->writes = reallocarray(log->writes, log->room, sizeof(*log->writes));
	}
	log->writes[log->count++] = (struct write){ word, *word, new, thread };
}

static void set(u64 *word, u64 value)
{
	if (trials)
		append(&trail, word, value);
	*word = value;
}

/* It starts as rubbish, wherever the tests look. */
void medium_init(void)
{
	u64 i;

	if (!medium)
		medium = aligned_alloc(PVM_PAGE_SIZE, PAGES * PVM_PAGE_SIZE);
	memset(medium, 0, PAGES * PVM_PAGE_SIZE);
	for (i = 0; i < 2 * PAGES; i++)
		*(u64 *)(medium + word_offset(i / 2, i % 2)) = ~i;
	unfenced.count = 0;
}

void pvm_nv_write(void *to, const void *from, size_t length)
{
	u64 offset = (u8 *)to - medium, end = offset + length;

	expect(offset <= end && end <= PAGES * PVM_PAGE_SIZE);
	while (offset < end) {
		u64 *word = (u64 *)medium + offset / 8, value = *word;
		size_t part = pvm_min(8 - offset % 8, end - offset);

		memcpy((u8 *)&value + offset % 8, from, part);
		if (value != *word) {
			append(&unfenced, word, value);
			set(word, value);
		}
		from = (const u8 *)from + part;
		offset += part;
	}
}

void pvm_nv_zero(u8 *to, size_t length)
{
	static const u8 zeros[256];
	size_t done, part;

	for (done = 0; done < length; done += part) {
		part = pvm_min(sizeof(zeros), length - done);
		if (memcmp(to + done, zeros, part))
			pvm_nv_write(to + done, zeros, part);
	}
}

bool pvm_nv_copy(void *to, const void *from, size_t length)
{
	size_t done, part;

	for (done = 0; done < length; done += part) {
		part = pvm_min(256, length - done);
		if (memcmp((u8 *)to + done, (const u8 *)from + done, part))
			pvm_nv_write((u8 *)to + done, (const u8 *)from + done, part);
	}
	return true;
}

/* Memory is coherent: once a write is durable, no earlier one to that word can land. */
static void settle(const u64 *word, size_t before)
{
	size_t i;

	for (i = 0; i < before; i++)
		if (unfenced.writes[i].word == word)
			unfenced.writes[i].word = NULL;
}

static void drop_settled(size_t count)
{
	size_t i;

	for (i = 0, unfenced.count = 0; i < count; i++)
		if (unfenced.writes[i].word)
			unfenced.writes[unfenced.count++] = unfenced.writes[i];
}

void medium_store(void *to, u64 value)
{
	settle(to, unfenced.count);
	drop_settled(unfenced.count);
	set(to, value);
}

/* The worst that zeros in a cache can do is never arrive, so they do not. */
void pvm_zero_pages(u8 *to, u64 count)
{
	expect(to >= medium && to + count * PVM_PAGE_SIZE <= medium + PAGES * PVM_PAGE_SIZE);
}

void pvm_nv_fence(enum pvm_fence site)
{
	size_t others = 0, i;

	if (before_fence)
		before_fence();
	if (site == omitted_fence)
		return;
	fences_passed[site]++;
	while (others < unfenced.count && unfenced.writes[others].thread != thread)
		others++;
	for (i = others; i < unfenced.count; i++)
		settle(unfenced.writes[i].word, others);
	drop_settled(others);
}

void medium_switch_thread(void)
{
	thread++;
}

/* The first image has none of the writes, and the second all. The rest lean either way. */
static bool survives(unsigned int image)
{
	static const unsigned int percent[] = { 50, 90, 10, 97, 75 };

	return image < 2 ? image : below(100) < percent[(image - 2) % 5];
}

static void run_trial(int image, void (*body)(void))
{
	size_t outer_start = trial_start, start = trail.count, i;
	unsigned int outer_thread = thread;
	struct log outer = unfenced;

	unfenced = (struct log){};
	trials++;
	for (i = outer.count; image >= 0 && i--;)
		set(outer.writes[i].word, outer.writes[i].old);
	for (i = 0; image >= 0 && i < outer.count; i++)
		if (survives(image))
			set(outer.writes[i].word, outer.writes[i].new);
	trial_start = trail.count;

	body();

	for (; trail.count > start; trail.count--)
		*trail.writes[trail.count - 1].word = trail.writes[trail.count - 1].old;
	trials--;
	free(unfenced.writes);
	unfenced = outer;
	thread = outer_thread;
	trial_start = outer_start;
}

void medium_cut(unsigned int images, void (*inspect)(void))
{
	unsigned int image;

	if (unfenced.count < 2)
		images = unfenced.count + 1;
	for (image = 0; image < images; image++)
		run_trial(image, inspect);
}

void medium_try(void (*body)(void))
{
	run_trial(-1, body);
}

size_t medium_changes(void)
{
	return trail.count - trial_start;
}
