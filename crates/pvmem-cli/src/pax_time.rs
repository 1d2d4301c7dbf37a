//! A time as POSIX's tar format writes it: decimal seconds since 1970, with a sign and a fraction.

use rustix::fs::Timespec;

const BILLION: i128 = 1_000_000_000;

/// Digits beyond the nanosecond are dropped.
pub fn parse(text: &[u8]) -> Option<Timespec> {
    let text = str::from_utf8(text).ok()?;
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let nanos: i128 = format!("{whole}{fraction:0<9.9}").parse().ok()?;
    let tv_sec = nanos.div_euclid(BILLION).try_into().ok()?;
    Some(Timespec { tv_sec, tv_nsec: nanos.rem_euclid(BILLION) as _ })
}

/// The inverse of [`parse`].
pub fn show(time: Timespec) -> String {
    let nanos = i128::from(time.tv_sec) * BILLION + i128::from(time.tv_nsec);
    let sign = if nanos < 0 { "-" } else { "" };
    format!("{sign}{}.{:09}", nanos.abs() / BILLION, nanos.abs() % BILLION)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fraction_has_the_sign_of_its_seconds() {
        let cases = [
            ("7", 7, 0),
            ("7.5", 7, 500_000_000),
            ("-0.25", -1, 750_000_000),
            ("1.0000000019", 1, 1),
        ];
        for (text, tv_sec, tv_nsec) in cases {
            let time = Timespec { tv_sec, tv_nsec };
            assert_eq!([parse(text.as_bytes()), parse(show(time).as_bytes())], [Some(time); 2]);
        }
        assert_eq!(
            ["1,5", "1.-5", "1e9", "99999999999999999999"].map(|it| parse(it.as_bytes())),
            [None; 4]
        );
    }
}
