//! The governor and the meters, at work on a store.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use pvmem::energy::{Costs, Level, Meter, Policy, Reason, Status};
use pvmem::{Durability, ErrorKind, RawRef, Store, TxOptions};

use crate::support::{Place, assert_sound};

const SHORT: Duration = Duration::from_millis(2);
const HOUR: Duration = Duration::from_secs(3600);

fn open(place: &Place, policy: Policy, epoch: Duration) -> Store {
    place.options.clone().energy(policy).epoch(epoch).open(&place.path).unwrap()
}

/// Repeats `work` until the status is `wanted`. The limit only turns a hang into a failure.
#[track_caller]
fn until(store: &Store, wanted: impl Fn(&Status) -> bool, mut work: impl FnMut()) -> Status {
    let start = Instant::now();
    loop {
        let status = store.energy().unwrap();
        if wanted(&status) {
            return status;
        }
        assert!(start.elapsed().as_secs() < 60, "{status:?}");
        work();
    }
}

fn rest() {
    std::thread::sleep(SHORT);
}

fn put(store: &Store) {
    store.write(|tx| tx.put("name", "value")).unwrap();
}

/// Writes attributes as sysfs shows them: never half done.
fn set(root: &Path, device: &str, attributes: &[(&str, &str)]) {
    let device = root.join("class").join(device);
    fs::create_dir_all(&device).unwrap();
    for (name, value) in attributes {
        fs::write(root.join("new"), format!("{value}\n")).unwrap();
        fs::rename(root.join("new"), device.join(name)).unwrap();
    }
}

const BATTERY: &str = "power_supply/BAT0";
const PACKAGE: &str = "powercap/intel-rapl/intel-rapl:0";

fn add_package(root: &Path) {
    let range = ("max_energy_range_uj", "262143328850");
    set(root, PACKAGE, &[("name", "package-0"), ("energy_uj", "0"), range]);
}

#[test]
fn a_store_follows_its_budget_both_ways_and_stops_where_it_is_allowed() {
    for (direct, allowed, top) in [(false, true, Level::AciRd), (true, false, Level::EapAcid)] {
        let place = Place::new(direct);
        let policy = Policy::new(Meter::Model).budget_watts(1e-9).allow_relaxed(allowed);
        let store = open(&place, policy, SHORT);
        assert_eq!(until(&store, |now| now.epochs >= 5, rest).level, Level::Acid);

        let reached = until(&store, |now| now.level == top, || put(&store));
        let later = until(&store, |now| now.epochs >= reached.epochs + 10, || put(&store));
        assert!(reached.switches == top as u64 && (Level::EapAcid..=top).contains(&later.level));
        assert!(
            matches!(reached.reason, Reason::OverBudget { watts, budget: 1e-9, .. } if watts > 1e-9)
        );

        store.set_energy_budget(Some(1e9)).unwrap();
        let back = until(&store, |now| now.level == Level::Acid, || put(&store));
        assert!(matches!(back.reason, Reason::UnderBudget { budget: 1e9, .. }));
        assert_sound(&store);
    }
}

#[test]
fn each_level_relaxes_the_commits_that_it_names() {
    for direct in [false, true] {
        let place = Place::new(direct);
        let store = open(&place, Policy::new(Meter::Model).allow_relaxed(true), HOUR);
        let object: RawRef = store.write(|tx| tx.alloc(2048)).unwrap();
        let is_durable = |len, options| {
            let before = store.energy().unwrap().usage;
            for byte in 0..20 {
                store.write_with(options, |tx| tx.overwrite(object, 0, &vec![byte; len])).unwrap();
            }
            (store.energy().unwrap().usage - before).barriers >= 20
        };
        for (level, small, large) in [
            (Level::Acid, true, true),
            (Level::EapAcid, true, true),
            (Level::AciRdLarge, true, false),
            (Level::AciRd, false, false),
            (Level::Acid, true, true),
        ] {
            store.set_energy_level(Some(level)).unwrap();
            let seen = [900, 1100].map(|len| is_durable(len, TxOptions::new()));
            assert_eq!(seen, [small, large], "{level}");
            assert!(is_durable(1100, TxOptions::new().durability(Durability::Durable)), "{level}");
        }
    }
}

#[test]
fn a_stated_level_holds_until_it_is_given_back() {
    let place = Place::new(true);
    let store = open(&place, Policy::new(Meter::Model).budget_watts(1e-9), SHORT);
    store.set_energy_level(Some(Level::Acid)).unwrap();
    let refused = store.set_energy_level(Some(Level::AciRdLarge)).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::InvalidInput);
    assert_eq!(until(&store, |now| now.epochs >= 10, || put(&store)).switches, 0);
    store.set_energy_level(None).unwrap();
    until(&store, |now| now.level == Level::EapAcid, || put(&store));
}

#[test]
fn a_store_follows_its_battery_down_and_back() {
    let (place, sysfs) = (Place::new(false), tempfile::tempdir().unwrap());
    let battery = |attributes: &[_]| set(sysfs.path(), BATTERY, attributes);
    battery(&[("type", "Battery"), ("status", "Discharging"), ("capacity", "18")]);
    battery(&[("power_now", "4000000")]);
    let policy = Policy::new(Meter::Battery).sysfs(sysfs.path()).allow_relaxed(true);
    let store = open(&place, policy, SHORT);
    assert_eq!(store.energy().unwrap().level, Level::EapAcid);

    battery(&[("capacity", "5")]);
    let critical = until(&store, |now| now.level == Level::AciRd, rest);
    assert!(matches!(critical.reason, Reason::Battery { percent: 5.0, .. }));
    assert_eq!(critical.watts, Some(4.0));
    battery(&[("status", "Charging")]);
    assert_eq!(until(&store, |now| now.level == Level::Acid, rest).reason, Reason::NoShortage);
}

#[test]
fn a_meter_that_fails_does_not_keep_commits_relaxed() {
    let (place, sysfs) = (Place::new(true), tempfile::tempdir().unwrap());
    add_package(sysfs.path());
    let policy =
        Policy::new(Meter::Rapl).sysfs(sysfs.path()).budget_watts(1e-3).allow_relaxed(true);
    let (store, mut microjoules) = (open(&place, policy, SHORT), 0u64);
    let burn = || {
        microjoules += 1_000_000;
        set(sysfs.path(), PACKAGE, &[("energy_uj", &microjoules.to_string())]);
        put(&store);
    };
    assert!(until(&store, |now| now.level == Level::AciRd, burn).joules >= 2.99);
    set(sysfs.path(), PACKAGE, &[("energy_uj", "")]);
    let back = until(&store, |now| now.level == Level::Acid && now.watts.is_none(), || put(&store));
    assert_eq!(back.meter, Meter::Rapl);
}

#[test]
fn commits_are_not_kept_relaxed_unless_that_saves_energy() {
    let (place, sysfs) = (Place::new(true), tempfile::tempdir().unwrap());
    let battery = |attributes: &[_]| set(sysfs.path(), BATTERY, attributes);
    // This one does not tell its power, so no saving can show.
    battery(&[("type", "Battery"), ("status", "Discharging"), ("capacity", "3")]);
    let store =
        open(&place, Policy::new(Meter::Battery).sysfs(sysfs.path()).allow_relaxed(true), SHORT);
    assert_eq!(store.energy().unwrap().level, Level::AciRd);
    let left = until(&store, |now| now.level != Level::AciRd, || put(&store));
    let later = until(&store, |now| now.epochs >= left.epochs + 20, || put(&store));
    assert_eq!((later.level, later.reason, later.switches), (Level::EapAcid, Reason::NoSaving, 2));
}

#[test]
fn the_automatic_meter_is_the_first_that_can_be_read() {
    let (place, sysfs) = (Place::new(false), tempfile::tempdir().unwrap());
    let policy = Policy::new(Meter::Auto).sysfs(sysfs.path());
    let chosen = || open(&place, policy.clone(), HOUR).energy().unwrap().meter;
    assert_eq!(chosen(), Meter::Model);
    add_package(sysfs.path());
    assert_eq!(chosen(), Meter::Rapl);
    set(sysfs.path(), BATTERY, &[("type", "Battery"), ("capacity", "90")]);
    assert_eq!(chosen(), Meter::Battery);
}

#[test]
fn a_bad_policy_is_refused_before_the_store_is_made() {
    let (place, empty) = (Place::new(false), tempfile::tempdir().unwrap());
    let mut costs = Costs::default();
    costs.cpu_watts = -1.0;
    for (policy, cause) in [
        (Policy::new(Meter::Model).budget_watts(0.0), "0 W is not a number above 0"),
        (Policy::new(Meter::None).budget_watts(1.0), "needs a meter"),
        (Policy::new(Meter::Model).costs(costs), "`cpu_watts` is -1"),
        (Policy::new(Meter::Battery).battery(101, 5), "101% and 5%"),
        (Policy::new(Meter::Battery).sysfs(empty.path()), "no battery"),
        (Policy::new(Meter::Rapl).sysfs(empty.path()), "no RAPL package"),
    ] {
        let error = place.options.clone().energy(policy).open(&place.path).unwrap_err();
        assert!(error.to_string().contains(cause) && !place.path.exists(), "{error}");
    }
}

#[test]
fn a_store_with_no_policy_counts_nothing_and_can_still_write_less() {
    let place = Place::new(true);
    let store = place.open();
    put(&store);
    assert_eq!(store.energy().unwrap(), Status::default());
    for (stated, level) in [(Some(Level::EapAcid), Level::EapAcid), (None, Level::Acid)] {
        store.set_energy_level(stated).unwrap();
        let now = store.energy().unwrap();
        assert_eq!((now.level, now.reason), (level, Reason::Stated));
    }
}
