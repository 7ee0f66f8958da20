//! The fuzz target for the HTML that the dashboard makes of reports and logs.

use super::markup::Search;

const TAGS: &str = "a blockquote br code del details em h1 h2 h3 h4 h5 h6 hr img li mark ol p pre span strong \
    summary table tbody td th thead tr ul";

pub fn markup(typed: &str, text: &str) {
    let mut search = Search::new(typed);
    let html = search.markdown(text) + &search.log(text).html;
    for tag in html.split('<').skip(1) {
        let name = tag.trim_start_matches('/').split([' ', '>']).next().unwrap_or_default();
        assert!(TAGS.split(' ').any(|known| known == name), "the text has got <{name}> into the page");
        let attributes = tag.split('>').next().unwrap_or_default().to_lowercase();
        assert!(!attributes.contains("href=\"javascript:"), "a link runs a script");
    }
}
