//! The cache as a store of bytes. `runtime::tests` has it with real binaries.

use super::*;

fn set_age(path: &Path, seconds: u64) {
    let file = File::options().write(true).open(path).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(seconds)).unwrap();
}

#[test]
fn the_parts_of_a_key_do_not_run_together() {
    assert_ne!(Key::new(&["ab", "c"]), Key::new(&["a", "bc"]));
    assert_ne!(Key::new(&["a", ""]), Key::new(&["a"]));
}

#[test]
fn every_truncation_and_flipped_bit_is_a_miss() {
    let dir = tempfile::tempdir().unwrap();
    let (cache, key) = (Cache::at(dir.path()), Key::new(&["a"]));
    cache.store(&key, b"payload").unwrap();
    assert_eq!(cache.load(&key).unwrap(), b"payload");
    let intact = fs::read(cache.path(&key)).unwrap();
    for bit in 0..8 * intact.len() {
        let mut flipped = intact.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        for damaged in [&flipped, &intact[..bit / 8]] {
            fs::write(cache.path(&key), damaged).unwrap();
            assert_eq!(cache.load(&key), None);
        }
    }
}

#[test]
fn an_entry_under_another_name_is_a_miss() {
    let dir = tempfile::tempdir().unwrap();
    let (cache, a, b) = (Cache::at(dir.path()), Key::new(&["a"]), Key::new(&["b"]));
    cache.store(&a, b"payload").unwrap();
    fs::rename(cache.path(&a), cache.path(&b)).unwrap();
    assert_eq!(cache.load(&b), None);
}

#[test]
fn a_record_is_an_entry_for_one_device_and_key() {
    let dir = tempfile::tempdir().unwrap();
    let cache = Cache::at(dir.path());
    let device = |name| DeviceInfo::example(0, name, "platform", crate::DeviceKind::Cpu);
    cache.store_record(&device("a"), "key", "text").unwrap();
    assert_eq!(cache.load_record(&device("a"), "key").as_deref(), Some("text"));
    assert_eq!(cache.load_record(&device("a"), "other"), None);
    assert_eq!(cache.load_record(&device("b"), "key"), None);
    assert_eq!(cache.clear().unwrap().entries, 1);
    assert_eq!(cache.load_record(&device("a"), "key"), None);
}

#[test]
fn the_entry_used_longest_ago_is_evicted() {
    let dir = tempfile::tempdir().unwrap();
    let cache = Cache { max_bytes: 300, ..Cache::at(dir.path()) };
    let keys = ["a", "b", "c", "d"].map(|name| Key::new(&[name]));
    for (key, age) in keys.iter().zip([30, 20, 10]) {
        cache.store(key, &[0; 68]).unwrap();
        set_age(&cache.path(key), age);
    }
    cache.load(&keys[0]).unwrap();
    cache.store(&keys[3], &[0; 68]).unwrap();
    assert_eq!(keys.map(|key| cache.load(&key).is_some()), [true, false, true, true]);
    assert!(cache.store(&keys[1], &[0; 300]).is_err());
    assert_eq!(cache.usage().unwrap(), CacheUsage { entries: 3, bytes: 300 });
}

#[test]
fn what_a_killed_writer_leaves_is_ignored_and_later_removed() {
    let dir = tempfile::tempdir().unwrap();
    let (cache, key) = (Cache::at(dir.path()), Key::new(&["a"]));
    let partial = dir.path().join(format!("{}.abc123{PARTIAL_SUFFIX}", key.0));
    fs::write(&partial, b"half").unwrap();
    assert_eq!((cache.load(&key), cache.usage().unwrap().entries), (None, 0));
    cache.store(&key, b"payload").unwrap();
    assert!(partial.exists(), "its writer may still be alive");
    set_age(&partial, 2 * ABANDONED_AFTER.as_secs());
    cache.store(&key, b"payload").unwrap();
    assert!(!partial.exists());
}

#[test]
fn clearing_leaves_other_files() {
    let dir = tempfile::tempdir().unwrap();
    let cache = Cache::at(dir.path().join("new"));
    assert_eq!(cache.clear().unwrap(), CacheUsage::default());
    cache.store(&Key::new(&["a"]), b"payload").unwrap();
    let others = ["notes.txt", "mine.kfbin", &"0".repeat(64)].map(|name| cache.dir().join(name));
    others.iter().for_each(|path| fs::write(path, b"keep").unwrap());
    assert_eq!(cache.clear().unwrap(), CacheUsage { entries: 1, bytes: 39 });
    assert_eq!(cache.usage().unwrap(), CacheUsage::default());
    assert!(others.iter().all(|path| path.exists()));
}

#[test]
fn readers_among_writers_see_only_whole_entries() {
    let dir = tempfile::tempdir().unwrap();
    let (cache, key) = (&Cache::at(dir.path().join("cold")), &Key::new(&["a"]));
    std::thread::scope(|scope| {
        for writer in 0..8 {
            scope.spawn(move || {
                for _ in 0..10 {
                    cache.store(key, &[writer; 50_000]).unwrap();
                    let payload = cache.load(key).unwrap();
                    assert_eq!(payload, [payload[0]; 50_000]);
                }
            });
        }
    });
    assert_eq!(fs::read_dir(cache.dir()).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn entries_are_private_and_others_are_not_trusted() {
    use std::os::unix::fs::PermissionsExt;
    let dir = tempfile::tempdir().unwrap();
    let (cache, key) = (Cache::at(dir.path().join("new")), Key::new(&["a"]));
    cache.store(&key, b"payload").unwrap();
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(cache.dir()), mode(&cache.path(&key))), (0o700, 0o600));
    fs::set_permissions(cache.path(&key), fs::Permissions::from_mode(0o666)).unwrap();
    assert_eq!(cache.load(&key), None);
}

#[cfg(unix)]
#[test]
fn a_pipe_or_a_folder_in_the_place_of_an_entry_is_a_miss_and_stays() {
    let dir = tempfile::tempdir().unwrap();
    let (cache, keys) = (Cache::at(dir.path()), ["a", "b"].map(|name| Key::new(&[name])));
    let made = std::process::Command::new("mkfifo").arg(cache.path(&keys[0])).status();
    assert!(made.unwrap().success());
    fs::create_dir(cache.path(&keys[1])).unwrap();
    assert_eq!(keys.map(|key| cache.load(&key)), [None, None]);
    assert_eq!(cache.clear().unwrap(), CacheUsage::default());
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 2);
}
