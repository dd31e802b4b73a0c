//! Whatever is done to the files of a cache, a key gives what was stored under it, or nothing. An
//! entry that was left alone is found, and a damaged one can be stored anew.
#![no_main]

use std::fs;

use kfuse::Cache;

type Entry<'a> = (&'a str, &'a [u8]);
/// Which damage, where in the file, and with what bytes.
type Damage<'a> = (u8, u16, &'a [u8]);

libfuzzer_sys::fuzz_target!(|input: ([Entry; 2], Vec<Damage>)| {
    let ([(key, payload), (other_key, other_payload)], damages) = input;
    if key == other_key {
        return;
    }
    kfuse_fuzz::in_scratch(|folder| {
        let cache = Cache::at(folder.join("cache"));
        let path = cache.store_for_test(key, payload).unwrap();
        let other = fs::read(cache.store_for_test(other_key, other_payload).unwrap()).unwrap();
        let intact = fs::read(&path).unwrap();
        let mut file = intact.clone();
        for (kind, at, bytes) in damages {
            let at = usize::from(at) % (file.len() + 1);
            match kind % 6 {
                0 => file.truncate(at),
                1 => drop(file.drain(..at)),
                2 => drop(file.splice(at..at, bytes.iter().copied())),
                3 => file[at..].iter_mut().zip(bytes).for_each(|(byte, flip)| *byte ^= flip),
                4 => file.rotate_left(at),
                _ => drop(file.splice(at.., other.iter().skip(at).copied())),
            }
        }
        fs::write(&path, &file).unwrap();
        assert_eq!(cache.load_for_test(key).as_deref(), (file == intact).then_some(payload));
        assert_eq!(cache.load_for_test(other_key).as_deref(), Some(other_payload));

        cache.store_for_test(key, payload).unwrap();
        assert_eq!(cache.load_for_test(key).as_deref(), Some(payload));
        assert_eq!(cache.clear().unwrap().entries, 2);
    })
});
