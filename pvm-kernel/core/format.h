/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What lies on the medium; docs/change/module-format.md explains it.
 *
 * Every record ends in a checksum of its other bytes and of its own offset.
 * A record of zeros is unused. Reserved bytes are written as zero, and ignored.
 */
#ifndef PVM_FORMAT_H
#define PVM_FORMAT_H

#include "port.h"
#include "uapi/pvmem_ioctl.h"

#define PVM_FORMAT_VERSION 2

/* An unknown feature among these refuses the pool. The others are ignored, and kept. */
#define PVM_BINDING_FEATURES 0xffff

#define PVM_PAGE_SHIFT 12
#define PVM_PAGE_SIZE (1ULL << PVM_PAGE_SHIFT)

/* No extent crosses a chunk's edge, in the pool or in its region. */
#define PVM_CHUNK_ORDER 9
#define PVM_CHUNK_PAGES (1ULL << PVM_CHUNK_ORDER)

#define PVM_MIN_PAGES (2 * PVM_CHUNK_PAGES)
#define PVM_MAX_PAGES (1ULL << 31)
#define PVM_MAX_LENGTH (1ULL << 56)

/* The second page stays zero: libnvdimm looks there for the signatures of its own modes. */
#define PVM_SETTINGS_AT 2048
#define PVM_RUN_AT 2112
#define PVM_LIMITS_AT 2176
#define PVM_MASTER_AT 8192
#define PVM_RETIRED_AT 8704
#define PVM_TABLES_AT 12288

/* Every version keeps @magic, @version and @crc where they are. */
struct pvm_super {
	u8 magic[8];
	__le32 version;
	__le32 features;
	__le64 pages;
	u8 uuid[PVMEM_UUID_LEN];
	u8 reserved[20];
	__le32 crc;
};

/* Sizes are in bytes. The second magic tells a damaged pool from no pool. */
struct pvm_settings {
	u8 magic[8];
	__le64 persistent_limit;
	__le64 capacity_limit;
	__le64 storage_floor;
	u8 reserved[28];
	__le32 crc;
};

#define PVM_RUN_STOPPED 1 /* the last binding ended cleanly */
#define PVM_RUN_WIPED 2 /* and left every free page zero */

/* The latest binding. @shutdown_count is what the NVDIMMs said when it began. */
struct pvm_run {
	__le64 shutdown_count;
	__le32 unsafe_shutdowns;
	__le32 flags;
	u8 reserved[12];
	__le32 crc;
};

/* The most that a user holds. */
struct pvm_limit {
	__le64 bytes;
	__le32 uid;
	__le32 crc;
};

/* A run of bad frames. */
struct pvm_retired {
	__le32 page;
	__le32 count;
	u8 reserved[4];
	__le32 crc;
};

#define PVM_LIMITS ((PVM_PAGE_SIZE - PVM_LIMITS_AT) / sizeof(struct pvm_limit))
#define PVM_RETIRED_RUNS ((PVM_TABLES_AT - PVM_RETIRED_AT) / sizeof(struct pvm_retired))

#define PVM_LIVE 1
#define PVM_DELETED 2 /* nameless; recovery finishes removing it */
#define PVM_SUSPECT 0x100 /* added to an nvma's state by an unsafe shutdown */

struct pvm_nvproc {
	u8 guid[PVMEM_GUID_LEN];
	__le64 quota;
	__le32 uid;
	__le32 gid;
	__le32 regions;
	__le16 mode;
	__le16 state;
	u8 reserved[20];
	__le32 crc;
};

/* A second copy of the gUID, so that a damaged nvproc is not taken for an absent one. */
struct pvm_label {
	u8 guid[PVMEM_GUID_LEN];
	char name[PVMEM_NAME_LEN];
	u8 reserved[12];
	__le32 crc;
};

struct pvm_nvma {
	__le64 vmaid;
	__le64 length;
	__le64 pages;
	__le16 proc;
	__le16 state;
	__le32 crc;
};

/* An extent. It lies in the table at the number of its first page, as does its owner. */
struct pvm_nvpage {
	__le64 index;
	__le16 count;
	__le16 nvma;
	__le32 crc;
};

struct pvm_owner {
	__le16 proc;
	__le16 count;
	__le32 crc;
};

#define PVM_UNDO_BYTES 40
#define PVM_UNDO_ENTRIES 6

struct pvm_undo {
	__le64 sequence;
	__le64 offset;
	u8 old[PVM_UNDO_BYTES];
	__le32 length;
	__le32 crc;
};

/* @head holds the sequence number of the open transaction, above a 16-bit check. */
struct pvm_nvjournal {
	__le64 head;
	u8 reserved[24];
	struct pvm_label label;
	struct pvm_undo entries[PVM_UNDO_ENTRIES];
};

static_assert(sizeof(struct pvm_super) == 64, "format");
static_assert(sizeof(struct pvm_settings) == 64, "format");
static_assert(sizeof(struct pvm_run) == 32, "format");
static_assert(sizeof(struct pvm_limit) == 16, "format");
static_assert(sizeof(struct pvm_retired) == 16, "format");
static_assert(sizeof(struct pvm_nvproc) == 64, "format");
static_assert(sizeof(struct pvm_label) == 96, "format");
static_assert(sizeof(struct pvm_nvma) == 32, "format");
static_assert(sizeof(struct pvm_nvpage) == 16, "format");
static_assert(sizeof(struct pvm_owner) == 8, "format");
static_assert(sizeof(struct pvm_undo) == 64, "format");
static_assert(sizeof(struct pvm_nvjournal) == 512, "format");

#endif
