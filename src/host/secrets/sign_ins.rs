//! Finds the sign-ins in URLs, as in `https://user:password@host` and `https://token@host`.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

/// The groups are a URL's scheme, and what stands before its host.
static SIGN_IN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"([A-Za-z][\w+.-]*)://([^/\s]*)@").expect("the pattern is valid"));

/// The password or the token of each URL in `text`. A user's name alone is taken for a token only with HTTP.
pub fn secrets_in_urls(text: &str) -> impl Iterator<Item = &str> {
    SIGN_IN.captures_iter(text).filter_map(|found| {
        let (_, [scheme, sign_in]) = found.extract();
        match sign_in.split_once(':') {
            Some((token, "")) | Some((_, token)) => Some(token),
            None => scheme.contains("http").then_some(sign_in),
        }
    })
}

/// The user of an SSH URL is no secret, and stays.
pub fn without_sign_ins(text: &str) -> String {
    let cleaned = SIGN_IN.replace_all(text, |found: &Captures| match &found[1] {
        scheme if scheme.ends_with("ssh") => found[0].to_owned(),
        scheme => format!("{scheme}://"),
    });
    cleaned.into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_url_of_a_list_counts() {
        let list = "https://a/x@1 https://me:p@ss@b/simple,git+https://token@c|ssh://git@d/e https://key:@f";
        assert_eq!(Vec::from_iter(secrets_in_urls(list)), ["p@ss", "token", "key"]);
        assert_eq!(
            without_sign_ins(list),
            "https://a/x@1 https://b/simple,git+https://c|ssh://git@d/e https://f"
        );
    }
}
