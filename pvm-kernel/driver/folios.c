// SPDX-License-Identifier: GPL-2.0
/*
 * Large folios, for kernels whose mappings count the pages of a DAX file.
 *
 * There a 2 MiB entry can map only a folio of that size, so a chunk's pages are joined when it is
 * first mapped whole. They then share one count, and so are all busy while any is. They are split
 * again when the region is closed, and before any of them is moved or freed.
 *
 * Both happen under pvmem_lock_frames(), and only when nobody holds a page. So the driver takes
 * that lock to get a page's first reference, or to read or change a folio's tag.
 */
#include "pvmem.h"

static struct mutex *lock_of(struct pvmem *pvmem, u64 page)
{
	return &pvmem->frame_locks[(page >> PVM_CHUNK_ORDER) % PVMEM_FRAME_LOCKS];
}

/* Locks the chunk of the pool that @page is in. */
void pvmem_lock_frames(struct pvmem *pvmem, u64 page)
{
	if (PVMEM_JOINS_PAGES)
		mutex_lock(lock_of(pvmem, page));
}

void pvmem_unlock_frames(struct pvmem *pvmem, u64 page)
{
	if (PVMEM_JOINS_PAGES)
		mutex_unlock(lock_of(pvmem, page));
}

/* Returns whether one entry can now map the chunk that starts at @first. It may lose its tag. */
bool pvmem_join(struct pvmem *pvmem, u64 first)
{
	struct page *head = pvmem_page(pvmem, first);
	unsigned int frozen = 0;

	if (!PVMEM_JOINS_PAGES)
		return !PVMEM_COUNTS_MAPPINGS;
	if (PageHead(head))
		return true;
	while (frozen < PVM_CHUNK_PAGES && page_ref_freeze(pvmem_page(pvmem, first + frozen), 1))
		frozen++;
	if (frozen == PVM_CHUNK_PAGES) {
		pvmem_init_folio(head, &pvmem_block_of(pvmem, first)->pgmap, PVM_CHUNK_ORDER);
		return true;
	}
	while (frozen--)
		page_ref_unfreeze(pvmem_page(pvmem, first + frozen), 1);
	return false;
}

/*
 * Returns whether @page is now a folio of its own. If it was not, all of its chunk is then unmapped
 * and has no tag.
 */
bool pvmem_split(struct pvmem *pvmem, u64 page)
{
	struct folio *folio = page_folio(pvmem_page(pvmem, page));
	u64 first = round_down(page, PVM_CHUNK_PAGES), i;

	if (!PVMEM_JOINS_PAGES || !folio_test_large(folio))
		return true;
	if (folio->mapping && folio_ref_count(folio) <= folio_mapcount(folio) + 1)
		unmap_mapping_range(folio->mapping, PFN_PHYS(folio->index), PMD_SIZE, false);
	if (!folio_ref_freeze(folio, 1))
		return false;
	/* The head comes last, so that it stays frozen for as long as any page leads to it. */
	for (i = PVM_CHUNK_PAGES; i--;)
		pvmem_init_folio(pvmem_page(pvmem, first + i), &pvmem_block_of(pvmem, first)->pgmap,
				 0);
	return true;
}
