/* Relaxed commits, and the energy policy. */

#include "harness.h"

#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SHORT_MS = 5, HOUR_MS = 3600 * 1000 };

static int open_with(unsigned flags, uint64_t epoch_ms, const pvmem_energy_policy *policy) {
    pvmem_options options = PVMEM_OPTIONS_INIT;
    if (store)
        OK(pvmem_close(store));
    store = NULL;
    options.flags = flags;
    options.address_space = 1 << 28;
    options.epoch_ms = epoch_ms;
    options.energy = policy;
    return pvmem_open(path, &options, &store);
}

static pvmem_energy_status energy(void) {
    pvmem_energy_status now = PVMEM_ENERGY_STATUS_INIT;
    OK(pvmem_energy(store, &now));
    return now;
}

static void set_word(pvmem_ref object, uint64_t word, unsigned flags) {
    pvmem_tx *tx;
    OK(pvmem_begin(store, flags, &tx));
    OK(pvmem_overwrite(tx, object, 0, &word, sizeof word));
    OK(pvmem_commit(tx));
}

/* Whether 20 commits each pay for a barrier. The store needs the model, and a long epoch. */
static int commits_are_durable(pvmem_ref object, unsigned flags) {
    uint64_t before = energy().barriers;
    for (uint64_t word = 0; word < 20; word++)
        set_word(object, word << 40 | word, flags);
    return energy().barriers - before >= 20;
}

TEST(relaxed_commits_share_a_barrier_and_a_sync_closes_their_epoch) {
    pvmem_ref object = new_object(64);
    pvmem_energy_policy policy = PVMEM_ENERGY_POLICY_INIT;
    policy.meter = PVMEM_METER_MODEL;
    policy.allow_relaxed = 1;
    OK(open_with(PVMEM_RELAXED, HOUR_MS, &policy));
    /* A direct medium has epochs only at such a level. */
    OK(pvmem_set_energy_level(store, PVMEM_LEVEL_ACI_RD_LARGE));
    CHECK(commits_are_durable(object, PVMEM_DURABLE));
    CHECK(!commits_are_durable(object, 0));
    uint64_t before = energy().barriers;
    OK(pvmem_sync(store));
    CHECK(energy().barriers > before);

    OK(pvmem_set_defaults(store, PVMEM_DURABLE));
    OK(pvmem_set_energy_level(store, PVMEM_LEVEL_ACID));
    CHECK(commits_are_durable(object, 0));
    OK(pvmem_set_energy_level(store, PVMEM_LEVEL_ACI_RD_LARGE));
    CHECK(!commits_are_durable(object, PVMEM_RELAXED));
    set_word(object, 77, PVMEM_RELAXED);
    CHECK(energy().epochs == 0);
    reopen();
    CHECK(word_at(object, 0) == 77);
}

TEST(a_stated_level_relaxes_only_what_was_allowed) {
    pvmem_ref object = new_object(64);
    pvmem_energy_policy policy = PVMEM_ENERGY_POLICY_INIT;
    pvmem_energy_status now = energy();
    CHECK(now.level == PVMEM_LEVEL_ACID && now.meter == PVMEM_METER_NONE && now.watts == -1);
    CHECK(now.reason == PVMEM_REASON_OPENED);
    FAILS(pvmem_set_energy_level(store, PVMEM_LEVEL_ACI_RD), PVMEM_EINVAL, "was not allowed");
    OK(pvmem_set_energy_level(store, PVMEM_LEVEL_EAP_ACID));
    now = energy();
    CHECK(now.level == PVMEM_LEVEL_EAP_ACID && now.reason == PVMEM_REASON_STATED);
    CHECK(now.switches == 1 && strcmp(now.why, "the application said so") == 0);
    OK(pvmem_set_energy_level(store, PVMEM_LEVEL_AUTO));
    CHECK(energy().level == PVMEM_LEVEL_ACID);

    policy.meter = PVMEM_METER_MODEL;
    policy.allow_relaxed = 1;
    OK(open_with(0, HOUR_MS, &policy));
    OK(pvmem_set_energy_level(store, PVMEM_LEVEL_ACI_RD_LARGE));
    CHECK(commits_are_durable(object, 0));
    OK(pvmem_set_energy_level(store, PVMEM_LEVEL_ACI_RD));
    CHECK(!commits_are_durable(object, 0) && commits_are_durable(object, PVMEM_DURABLE));
}

TEST(the_governor_follows_the_budget_both_ways) {
    pvmem_ref object = new_object(64);
    pvmem_energy_policy policy = PVMEM_ENERGY_POLICY_INIT;
    policy.meter = PVMEM_METER_MODEL;
    policy.allow_relaxed = 1;
    policy.budget_watts = 1e-9;
    OK(open_with(0, SHORT_MS, &policy));
    for (uint64_t word = 1; energy().level != PVMEM_LEVEL_ACI_RD; word++)
        set_word(object, word, 0);
    pvmem_energy_status now = energy();
    CHECK(now.reason == PVMEM_REASON_OVER_BUDGET && strstr(now.why, "over the budget"));
    CHECK(now.meter == PVMEM_METER_MODEL && now.switches == 3 && now.epochs >= 3);
    CHECK(now.watts > 0 && now.joules > 0 && now.cpu_ns > 0);
    CHECK(on_direct() ? now.lines > 0 && now.bytes == 0 : now.bytes > 0 && now.lines == 0);

    OK(pvmem_set_energy_budget(store, 1e9));
    while (energy().level != PVMEM_LEVEL_ACID)
        usleep(1000);
    CHECK(energy().reason == PVMEM_REASON_UNDER_BUDGET);
}

TEST(a_battery_that_is_critical_at_the_open_sets_the_level) {
    static const char *const dirs[] = {"", "/class", "/class/power_supply",
                                       "/class/power_supply/B"};
    static const char *const files[][2] = {
        {"type", "Battery\n"}, {"status", "Discharging\n"}, {"capacity", "9\n"}};
    char names[7][4200];
    pvmem_energy_policy policy = PVMEM_ENERGY_POLICY_INIT;
    for (int i = 0; i < 4; i++) {
        snprintf(names[i], sizeof names[i], "%s%s", other_path, dirs[i]);
        OK(mkdir(names[i], 0700));
    }
    policy.meter = PVMEM_METER_BATTERY;
    policy.allow_relaxed = 1;
    policy.sysfs = other_path;
    FAILS(open_with(0, 0, &policy), PVMEM_EUNSUPPORTED, "no battery");
    for (int i = 0; i < 3; i++) {
        snprintf(names[4 + i], sizeof names[0], "%s%s/%s", other_path, dirs[3], files[i][0]);
        FILE *file = fopen(names[4 + i], "w");
        CHECK(file && fputs(files[i][1], file) >= 0 && fclose(file) == 0);
    }
    OK(open_with(0, 0, &policy));
    CHECK(energy().level == PVMEM_LEVEL_EAP_ACID);

    policy.meter = PVMEM_METER_AUTO;
    policy.battery_critical = 10;
    OK(open_with(0, 0, &policy));
    pvmem_energy_status now = energy();
    CHECK(now.level == PVMEM_LEVEL_ACI_RD && now.meter == PVMEM_METER_BATTERY);
    CHECK(now.reason == PVMEM_REASON_BATTERY && strstr(now.why, "9%"));
    for (int i = 6; i >= 0; i--)
        OK(remove(names[i]));
}

TEST(bad_energy_arguments_are_refused_by_name) {
    const pvmem_energy_policy good = PVMEM_ENERGY_POLICY_INIT;
    pvmem_energy_policy bad[6] = {good, good, good, good, good, good};
    const char *causes[6] = {"PVMEM_ENERGY_POLICY_INIT",
                             "PVMEM_METER_",
                             "needs a meter",
                             "-1 W",
                             "`line_joules`",
                             "out of order"};
    pvmem_tx *tx;
    FAILS(pvmem_begin(store, PVMEM_RELAXED | PVMEM_DURABLE, &tx), PVMEM_EINVAL, "exclude");
    FAILS(pvmem_set_defaults(store, PVMEM_RELAXED | PVMEM_BUFFERED), PVMEM_EINVAL, "exclude");
    FAILS(pvmem_set_energy_level(store, 5), PVMEM_EINVAL, "PVMEM_LEVEL_");
    FAILS(pvmem_set_energy_budget(store, NAN), PVMEM_EINVAL, "NaN W");
    FAILS(pvmem_energy(store, NULL), PVMEM_EINVAL, "NULL");

    bad[0].struct_size = 0;
    bad[1].meter = 5;
    bad[2].budget_watts = 1;
    bad[3].budget_watts = -1;
    bad[4].line_joules = INFINITY;
    bad[5].battery_critical = 21;
    for (int i = 0; i < 6; i++)
        FAILS(open_with(0, 0, &bad[i]), PVMEM_EINVAL, causes[i]);
}
