//! The cache with a driver's real binaries, and under the faults of a real machine.

use std::fs;

use super::*;
use crate::runtime::cache::Key;
use crate::runtime::module::key;

/// The expression's value at 7 and 2, and whether its binary came from the cache.
fn evaluate(expression: &str, cache: &Cache) -> (i64, bool) {
    let module = build(expression, Some(cache)).unwrap();
    (run(&module, &[7], 2)[0], module.was_cached)
}

fn key_of(expression: &str) -> Key {
    key(device().info(), &device().compiler(None).unwrap().options, &source(expression))
}

#[test]
fn similar_sources_have_their_own_entries() {
    let dir = tempfile::tempdir().unwrap();
    let cache = Cache::at(dir.path());
    for cached in [false, true] {
        assert_eq!(evaluate("p * q - p", &cache), (7, cached));
        assert_eq!(evaluate("p * q - q", &cache), (12, cached));
    }
}

#[test]
fn another_source_device_or_driver_is_a_miss() {
    let dir = tempfile::tempdir().unwrap();
    let (cache, text) = (Cache::at(dir.path()), source("p * q - p"));
    evaluate("p * q - p", &cache);
    let hits =
        |device: Device| find_or_build(&device, &text, &[], Some(&cache)).unwrap().was_cached;
    assert!(hits(device_with(|_| ())));
    assert!(!build("p * q - q", Some(&cache)).unwrap().was_cached);
    let changes: [fn(&mut DeviceInfo); 6] = [
        |info| info.name += "2",
        |info| info.platform += "2",
        |info| info.driver += "2",
        |info| info.versions[0] += "2",
        |info| info.versions[1] += "2",
        |info| info.vector_width *= 2,
    ];
    for (number, change) in changes.into_iter().enumerate() {
        assert!(!hits(device_with(change)), "change {number}");
    }
}

#[test]
fn a_binary_is_stored_when_it_is_built() {
    let dir = tempfile::tempdir().unwrap();
    let cache = Cache::at(dir.path());
    let module = build("p * q - p", Some(&cache)).unwrap();
    assert_eq!(cache.clear().unwrap().entries, 1);
    run(&module, &[7], 2);
    assert_eq!(cache.usage().unwrap().entries, 0);
}

#[test]
fn a_damaged_or_refused_entry_is_rebuilt_and_replaced() {
    let dir = tempfile::tempdir().unwrap();
    let (cache, key) = (Cache::at(dir.path()), key_of("p * q - p"));
    evaluate("p * q - p", &cache);
    let mut entry = fs::read(cache.path(&key)).unwrap();
    let middle = entry.len() / 2;
    entry[middle] ^= 1;
    let expect_repair = || {
        assert_eq!(evaluate("p * q - p", &cache), (7, false));
        assert_eq!(evaluate("p * q - p", &cache), (7, true));
    };
    for damaged in [&entry[..0], &entry[..middle], &entry] {
        fs::write(cache.path(&key), damaged).unwrap();
        expect_repair();
    }
    cache.store(&key, &b"intact, but no driver's binary".repeat(10)).unwrap();
    expect_repair();
}

#[test]
fn a_cache_that_cannot_be_written_only_costs_time() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_eq!(evaluate("p * q - p", &Cache::at(file.path().join("cache"))), (7, false));
}

#[cfg(target_os = "linux")]
mod in_processes {
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::process::ExitStatusExt;
    use std::time::SystemTime;

    use super::child::with_limit;
    use super::*;

    fn names(cache: &Cache) -> Vec<String> {
        let files = fs::read_dir(cache.dir()).unwrap();
        files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect()
    }

    fn kinds(cache: &Cache) -> Vec<String> {
        let kind = |name: &String| name.rsplit('.').next().unwrap().to_owned();
        let mut kinds: Vec<String> = names(cache).iter().map(kind).collect();
        kinds.sort();
        kinds
    }

    /// Does `work` while no file can grow beyond 100 bytes, and a write that tries meets `action`.
    fn with_full_disk<T>(action: libc::sighandler_t, work: impl FnOnce() -> T) -> T {
        // SAFETY: the action is to ignore the signal or the default one, and neither runs code.
        unsafe { libc::signal(libc::SIGXFSZ, action) };
        with_limit(libc::RLIMIT_CORE as _, 0, || with_limit(libc::RLIMIT_FSIZE as _, 100, work))
    }

    #[test]
    fn eight_processes_share_a_cold_cache_while_one_is_killed_in_mid_write() {
        let (expression, victim) = ("p * q - p", "KFUSE_TEST_VICTIM");
        if is_child() && std::env::var_os(victim).is_some() {
            let binary = vec![0; 1000];
            let (cache, key) = (Cache::user().unwrap(), key_of(expression));
            return with_full_disk(libc::SIG_DFL, || cache.store(&key, &binary).unwrap());
        } else if is_child() {
            return assert_eq!(evaluate(expression, &Cache::user().unwrap()).0, 7);
        }
        let dir = tempfile::tempdir().unwrap();
        let cache = Cache::at(dir.path().join("cold"));
        let folder = ("KFUSE_CACHE_DIR", cache.dir().as_os_str());
        let mut killed = spawn_self(&[folder, (victim, "1".as_ref())]);
        [(); 7].map(|()| spawn_self(&[folder])).into_iter().for_each(expect_pass);
        assert_eq!(killed.wait().unwrap().signal(), Some(libc::SIGXFSZ));
        assert_eq!(evaluate(expression, &cache), (7, true));

        // Its half of a file counts for nothing, and goes at a later write.
        let half = names(&cache).into_iter().find(|name| name.ends_with(".kfpart")).unwrap();
        assert_eq!(kinds(&cache), ["kfbin", "kfpart", "kfprobe"]);
        assert_eq!(cache.usage().unwrap().entries, 1);
        let half = fs::File::open(cache.dir().join(half)).unwrap();
        assert_eq!(half.metadata().unwrap().len(), 100);
        half.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        cache.store(&key_of(expression), b"").unwrap();
        assert_eq!(kinds(&cache), ["kfbin", "kfprobe"]);
    }

    #[test]
    fn a_full_disk_costs_only_time_and_keeps_nothing() {
        if !is_child() {
            return expect_pass(spawn_self(&[]));
        }
        let dir = tempfile::tempdir().unwrap();
        let cache = Cache::at(dir.path());
        let key = key_of("p * q - p");
        let store = || cache.store(&key, &[0; 1000]);
        assert!(with_full_disk(libc::SIG_IGN, store).is_err() && names(&cache).is_empty());
        assert_eq!(evaluate("p * q - p", &cache), (7, false));
    }

    fn libraries(folder: &std::path::Path) -> usize {
        let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        let count = |path: std::path::PathBuf| match path.is_dir() {
            true => libraries(&path),
            false => path.extension().is_some_and(|end| end == "so").into(),
        };
        paths.map(count).sum()
    }

    #[test]
    fn pocl_compiles_nothing_at_a_launch_and_may_lose_its_files_before_one() {
        let Some(folder) = std::env::var_os("POCL_CACHE_DIR").filter(|_| is_child()) else {
            let dir = tempfile::tempdir().unwrap();
            let spawn = |keeps: &str| {
                let folder = dir.path().join(keeps);
                spawn_self(&[
                    ("POCL_CACHE_DIR", folder.as_os_str()),
                    ("POCL_KERNEL_CACHE", keeps.as_ref()),
                ])
            };
            return ["0", "1"].map(spawn).into_iter().for_each(expect_pass);
        };
        assert!(device().info().is_pocl(), "this test needs PoCL as the default device");
        let [first, second] = ["p * q - p", "p * q - q"].map(|text| build(text, None).unwrap());
        let built = libraries(folder.as_ref());
        assert_eq!((run(&first, &[7], 2), libraries(folder.as_ref())), (vec![7], built));
        fs::remove_dir_all(folder).unwrap();
        assert_eq!(run(&second, &[7], 2), [12]);
    }

    #[test]
    fn processes_share_the_cache_with_that_of_pocl_turned_off() {
        if is_child() {
            let [first, second] =
                [(); 2].map(|()| build("p * q - p", Cache::user().as_ref()).unwrap());
            drop(first);
            return assert_eq!(run(&second, &[7], 2), [7]);
        }
        let dir = tempfile::tempdir().unwrap();
        let settings =
            [("KFUSE_CACHE_DIR", dir.path().as_os_str()), ("POCL_KERNEL_CACHE", "0".as_ref())];
        [(); 3].map(|()| spawn_self(&settings)).into_iter().for_each(expect_pass);
    }

    #[test]
    fn a_read_only_cache_still_serves() {
        if !is_child() {
            return expect_pass(spawn_self(&[]));
        }
        // Permissions do not bind root, so it becomes the user `nobody`.
        // SAFETY: neither call touches memory.
        assert!(unsafe { libc::geteuid() != 0 || libc::seteuid(65534) == 0 });
        let dir = tempfile::tempdir_in("/tmp").unwrap();
        let (cache, [old, new]) = (Cache::at(dir.path()), ["old", "new"].map(|k| Key::new(&[k])));
        let set_mode = |path: &_, mode| fs::set_permissions(path, PermissionsExt::from_mode(mode));
        cache.store(&old, b"payload").unwrap();
        set_mode(&*cache.path(&old), 0o400).and(set_mode(cache.dir(), 0o500)).unwrap();
        assert!(cache.store(&new, b"payload").is_err() && cache.load(&new).is_none());
        assert!(cache.clear().unwrap_err().message().contains("cannot clear the cache in /tmp/"));
        assert_eq!(cache.load(&old).unwrap(), b"payload");
        set_mode(cache.dir(), 0o700).unwrap();
    }
}
