//! Compares the kernels on each SIMD level with the standard library's parser.

use std::str::FromStr;

use proptest::prelude::*;
use shardmill_core::simd;

use super::*;
use crate::block::Block;
use crate::positions::Positions;

fn create_block(tokens: &[String]) -> (Block, Positions, Positions) {
    let block = Block::from_text(format!(" {}", tokens.join(" ")).as_bytes());
    let mut starts = Positions::default();
    let mut ends = Positions::default();
    let mut offset = block.start();
    for token in tokens {
        starts.push(offset + 1);
        offset += 1 + token.len();
        ends.push(offset);
    }
    (block, starts, ends)
}

/// Checks every value that a kernel parses, and returns the minimum fraction that any level parsed.
fn check_parsed_fraction<F: TextFloat + FromStr>(tokens: &[String]) -> f64 {
    let (block, mut starts, mut ends) = create_block(tokens);
    let fractions = simd::list_levels().into_iter().map(|(name, level)| {
        let (mut values, mut is_parsed) = (Vec::<F>::new(), vec![true; tokens.len()]);
        let parser = DecimalParser { level, separator: b'.', empty_value: None };
        let skip_token = |token: usize, _: &_, _: &_| {
            is_parsed[token] = false;
            Ok::<_, ()>(F::default())
        };
        parser
            .parse(block.padded_text(), (&mut starts, &mut ends), &mut values, skip_token)
            .unwrap();
        for ((token, &value), _) in
            tokens.iter().zip(&values).zip(&is_parsed).filter(|(_, is_parsed)| **is_parsed)
        {
            let bits = |value: F| Into::<f64>::into(value).to_bits();
            assert_eq!(token.parse().ok().map(bits), Some(bits(value)), "{token:?} on {name}");
        }
        is_parsed.iter().filter(|&&is_parsed| is_parsed).count() as f64 / tokens.len() as f64
    });
    fractions.fold(1.0, f64::min)
}

fn check_both_precisions(tokens: &[String]) {
    check_parsed_fraction::<f32>(tokens);
    check_parsed_fraction::<f64>(tokens);
}

fn generate_values(count: usize) -> impl Iterator<Item = f64> {
    (1..=count).map(|step| {
        (step as f64 * std::f64::consts::GOLDEN_RATIO).sin() * 10_f64.powi(step as i32 % 5 - 1)
    })
}

/// Formats as C's `%.Ne` does.
fn format_scientific(value: f64, digits: usize) -> String {
    let text = format!("{value:.digits$e}");
    let (mantissa, exponent) = text.split_once('e').unwrap();
    format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap())
}

#[test]
fn kernel_parses_common_forms_correctly() {
    println!("levels: {:?}", simd::list_levels().iter().map(|level| level.0).collect::<Vec<_>>());
    let format_values = |format_value: fn(f64) -> String| {
        generate_values(50_000).map(format_value).collect::<Vec<_>>()
    };
    for short in [
        format_values(|x| format!("{x:.6}")),
        format_values(|x| format!("{x:.0}")),
        format_values(|x| format_scientific(x, 7)),
    ] {
        assert!(check_parsed_fraction::<f32>(&short) > 0.99);
        assert!(check_parsed_fraction::<f64>(&short) > 0.99);
    }
    for long in [format_values(|x| x.to_string()), format_values(|x| format_scientific(x, 18))] {
        assert!(check_parsed_fraction::<f32>(&long) > 0.95);
        assert!(check_parsed_fraction::<f64>(&long) > 0.95);
    }
}

#[test]
fn values_near_a_float32_tie_round_correctly() {
    let mut tokens = Vec::new();
    for (step, value) in generate_values(4_000).enumerate() {
        let below =
            (value * 10_f64.powi(if step % 2 == 0 { 0 } else { step as i32 % 83 - 47 })) as f32;
        let tie = (f64::from(below) + f64::from(below.next_up())) / 2.0;
        tokens.extend(
            (6..30).flat_map(|digits| [format!("{tie:.digits$}"), format_scientific(tie, digits)]),
        );
    }
    check_both_precisions(&tokens);
}

#[test]
fn values_near_a_float64_tie_round_correctly() {
    let mut tokens = Vec::new();
    for value in generate_values(20_000).map(|value| 1.0 + value.abs().fract()) {
        let tie = ((2 * (value * 2_f64.powi(52)) as u128 + 1) * 10_u128.pow(22)) >> 53;
        for truncated in (0..8).map(|dropped| tie / 10_u128.pow(dropped)) {
            tokens.extend(
                [truncated, truncated + 1].map(|digits| format!("1.{}", &digits.to_string()[1..])),
            );
        }
    }
    assert!(check_parsed_fraction::<f64>(&tokens) > 0.9);
}

proptest! {
    #[test]
    fn decimals_match_the_standard_parser(tokens in prop::collection::vec("-?[0-9]{0,9}(\\.0{0,12}[0-9]{0,24})?([eE][+-][0-4][0-9])?", 1..200)) {
        check_both_precisions(&tokens);
    }

    #[test]
    fn malformed_decimals_are_left_unparsed(tokens in prop::collection::vec("[0-9.-]{0,4}([0-9]{8,30})?[0-9eE.+:/,a\u{80}-]{0,5}", 1..200)) {
        check_both_precisions(&tokens);
    }

    #[test]
    fn integers_match_the_standard_parser(tokens in prop::collection::vec("[0-9]{0,18}|0{0,9}[0-9]{9}|[0-9]{0,9}[/:a+-][0-9]{0,9}", 1..100)) {
        let (block, _, mut ends) = create_block(&tokens);
        let is_short_unsigned = |token: &String| token.len() < 16 && !token.starts_with(['+', '-']);
        let expected: Vec<i32> = tokens.iter().map(|token| token.parse().ok().filter(|&number| is_short_unsigned(token) && number < 2_100_000_000).unwrap_or(-1)).collect();
        for (name, level) in simd::list_levels() {
            let parser = IntegerParser { level, terminator: Terminator::WHITESPACE };
            let mut values = Vec::new();
            parser.parse(block.padded_text(), &mut ends, &mut Positions::default(), &mut values).into_iter().for_each(|token| values[token] = -1);
            prop_assert_eq!(&values, &expected, "on {}", name);
        }
    }
}
