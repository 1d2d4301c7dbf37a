// SPDX-License-Identifier: GPL-2.0
/* The swap device, compiled as one. */
#include "../driver/swap_cache.c"
#include "../driver/swap_control.c"
#include "../driver/swap_io.c"
#include "../driver/swap_jobs.c"
#include "../driver/swap_queue.c"
#include "../driver/swap_setup.c"
#include "../driver/swap_worker.c"
