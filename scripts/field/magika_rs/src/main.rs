//! Tells the type of each upload with Google's Magika.
use std::ffi::CString;

const LINES: [&str; 3] = ["def f(x):\n    return x + 1\n", "<p>Hello</p>\n", "12,north,3.5\n"];

fn main() -> magika::Result<()> {
    let leak = std::env::args().nth(1).is_some();
    let mut session = magika::Session::new()?;
    for id in 0usize.. {
        let upload = LINES[id % 3].repeat(2 + id * 7919 % 200);
        let kind = session.identify_content_sync(upload.as_bytes())?;
        let label = CString::new(kind.info().label).unwrap();
        if leak {
            let _ = label.into_raw(); // the planted leak: a string for C, which nobody frees
        }
    }
    Ok(())
}
