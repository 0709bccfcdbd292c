//! run_loop MODEL [leak]: runs a model for ever. With "leak", it never drops its input tensors.
//! ORT_DYLIB_PATH names the library.

use ort::{session::Session, value::Tensor};

fn main() -> ort::Result<()> {
    let args: Vec<String> = std::env::args().collect();
    let leaks = args.len() > 2;
    let environment = ort::init().build()?;
    let mut session = Session::builder(&environment)?
        .with_intra_threads(1)?
        .commit_from_file(&args[1])?;
    loop {
        let x = Tensor::from_array(([1, 128], vec![1.0_f32; 128]))?;
        session.run(ort::inputs!["x" => &x])?;
        if leaks {
            std::mem::forget(x);
        }
    }
}
