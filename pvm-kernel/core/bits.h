/* SPDX-License-Identifier: GPL-2.0 */
/* One bit for each page. The caller locks changes, and a search is safe beside them. */
#ifndef PVM_BITS_H
#define PVM_BITS_H

#include "port.h"

struct pvm_bits {
	u64 *words;
	u64 count; /* of the bits that are set */
};

static inline int pvm_bits_init(struct pvm_bits *bits, u64 size)
{
	bits->count = 0;
	bits->words = pvm_alloc((size + 63) / 64 * sizeof(u64));
	return bits->words ? 0 : -ENOMEM;
}

static inline void pvm_bits_destroy(struct pvm_bits *bits)
{
	pvm_free(bits->words);
	*bits = (struct pvm_bits){};
}

/* Sets or clears [@first, @end). */
static inline void pvm_bits_assign(struct pvm_bits *bits, u64 first, u64 end, bool value)
{
	while (first < end) {
		u64 span = pvm_min(64 - first % 64, end - first), *word = &bits->words[first / 64];
		u64 mask = ~0ULL >> (64 - span) << first % 64;
		u64 new = value ? *word | mask : *word & ~mask;

		WRITE_ONCE(bits->count, bits->count + pvm_count_bits(new) - pvm_count_bits(*word));
		WRITE_ONCE(*word, new);
		first += span;
	}
}

/* The first bit of [@first, @end) that is set, or else @end. */
static inline u64 pvm_bits_next(const struct pvm_bits *bits, u64 first, u64 end)
{
	if (!READ_ONCE(bits->count))
		return end;
	for (; first < end; first += 64 - first % 64) {
		u64 word = READ_ONCE(bits->words[first / 64]) >> first % 64;

		if (word)
			return pvm_min(first + __builtin_ctzll(word), end);
	}
	return end;
}

static inline bool pvm_bits_any(const struct pvm_bits *bits, u64 first, u64 count)
{
	return pvm_bits_next(bits, first, first + count) < first + count;
}

#endif
