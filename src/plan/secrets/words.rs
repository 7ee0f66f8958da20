//! Tells ordinary words from secrets, so that marking a word as sensitive does not hide it from everyone.

use std::net::IpAddr;

use super::names::{is_credential, is_in};

/// The words of the engine, of furrow and of everyday infrastructure.
const VOCABULARY: &str = "a access account action add address admin administrator after all allow an and any ap \
    api apiversion app application applied apply applying are aws azure backend backup be before begin bucket cache \
    central certificate change changed changes client cluster clusters complete config context contexts create \
    created creating creation current data database default delete deleted deletion deny description destroy \
    destroyed destroying destruction dev development disabled east enabled end environment error eu example failed \
    false for forces frontend furrow google group host http https id in infrastructure input instance internal is \
    json kind known large local localhost main master medium micro module mysql name namespace network no north not \
    null object of on opentofu output plan planned platform policy postgres postgresql preferences preview primary \
    private prod production project provider public read region replace replaced replacement resource resources role \
    root sensitive server service small source south staging standard state storage string subnet system t2 t3 tags \
    terraform test text the to tofu triggers true type update updated us user username users v1 version warning was \
    web west will worker workspace";
const LONGEST_WORD: usize = 12;

/// Whether the text is only common words and small numbers, such as `eu-west-1`, or is a CIDR block.
pub fn is_common(text: &str) -> bool {
    let text = text.trim().to_lowercase();
    let is_number = |word: &str| word.len() <= 2 && word.bytes().all(|byte| byte.is_ascii_digit());
    let is_network = text.split_once('/').is_some_and(|(ip, bits)| ip.parse::<IpAddr>().is_ok() && is_number(bits));
    let mut words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !is_number(word)).peekable();
    is_network
        || is_in("password secret 0.0.0.0 127.0.0.1", &text)
        || (words.peek().is_some() && words.all(|word| is_in(VOCABULARY, word)))
}

/// Whether the text looks like a word or a sentence. A weak password does too.
pub fn is_prose(text: &str) -> bool {
    let is_word = |word: &str| {
        let word = word.trim_end_matches(['.', ',', ':']);
        let is_plain =
            |(at, letter): (usize, u8)| letter.is_ascii_lowercase() || (at == 0 && letter.is_ascii_uppercase());
        word.len() <= LONGEST_WORD && word.bytes().enumerate().all(is_plain)
    };
    text.split_whitespace().all(is_word) && !is_credential(text)
}
