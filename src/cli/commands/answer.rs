//! `autocode answer ID=TEXT...`

pub fn parse(argument: &str) -> Result<(String, String), String> {
    match argument.split_once('=') {
        Some((id, text)) => Ok((id.trim().to_owned(), text.to_owned())),
        None => Err("write it as ID=TEXT, for example Q1='use UTC'".to_owned()),
    }
}
