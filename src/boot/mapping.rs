//! Reads `PMI_process_mapping`, in which a launcher says where it put the ranks. Not public API.

/// Whether all of `size` ranks are on one host, or `None` if the text is not a mapping.
///
/// `(vector,(0,2,4),(2,1,3))` deals four ranks to each of two hosts from host 0, then three to
/// host 2, and starts over while ranks are left.
pub fn is_one_host(mapping: &str, size: u32) -> Option<bool> {
    let blocks = mapping.strip_prefix("(vector,(")?.strip_suffix("))")?;
    let mut first_host = None;
    let mut left = size;
    for block in blocks.split("),(") {
        let mut numbers = block.split(',').map(|number| number.parse::<u32>().ok());
        let (host, hosts, each) = (numbers.next()??, numbers.next()??, numbers.next()??);
        if numbers.next().is_some() || hosts == 0 || each == 0 {
            return None;
        }
        if *first_host.get_or_insert(host) != host || (hosts > 1 && left > each) {
            return Some(false);
        }
        left = left.saturating_sub(each);
        if left == 0 {
            break;
        }
    }
    Some(true)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_is_not_a_mapping_says_nothing() {
        for text in ["", "(vector,())", "(vector,(0,1))", "(vector,(0,1,2,3))", "(vector,(0,0,1))"]
        {
            assert_eq!(is_one_host(text, 2), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::support::seeded::cases(256))]

        #[test]
        fn it_agrees_with_dealing_out_every_rank(
            blocks in vec((0..2u32, 1..3u32, 1..5u32), 1..4),
            size in 1..12u32,
        ) {
            let text: String = blocks.iter().map(|(a, b, c)| format!(",({a},{b},{c})")).collect();
            let deal = |&(host, hosts, each)| (0..hosts * each).map(move |rank| host + rank / each);
            let mut hosts = blocks.iter().cycle().flat_map(deal).take(size as usize);
            let expected = hosts.all(|host: u32| host == blocks[0].0);
            prop_assert_eq!(is_one_host(&format!("(vector{text})"), size), Some(expected));
        }
    }
}
