use super::*;

fn quantity(text: &str) -> Quantity {
    text.parse().unwrap()
}

#[test]
fn prints_the_canonical_form() {
    for (text, canonical) in [
        ("0Gi", "0"),
        ("+1000m", "1"),
        ("1.5", "1500m"),
        (".5", "500m"),
        ("5.", "5"),
        ("1000", "1k"),
        ("1100", "1100"),
        ("-2000M", "-2G"),
        ("1.5Gi", "1536Mi"),
        ("1024Mi", "1Gi"),
        ("0.5Ki", "512"),
        ("0.1Gi", "107374182400m"),
        ("12e6", "12e6"),
        ("1E4", "10e3"),
        ("1e-3", "1e-3"),
        ("1e0", "1"),
        ("2E", "2E"),
        ("0.0000000001", "1n"),
        ("1e-2000000000", "1e-9"),
        ("0.000000000000000000000000000000000000000000001Ei", "1n"),
        ("9223372036854775807", "9223372036854775807"),
        ("100Ei", "9223372036854775807"),
        ("1e2000000000", "9223372036854775807"),
    ] {
        assert_eq!(quantity(text).to_string(), canonical, "{text}");
    }
}

#[test]
fn refuses_what_is_not_a_quantity() {
    for text in ["", ".", "Gi", "1K", "1gi", "1 Gi", "1e", "1e1.5", "--1", "1.2.3", "١"] {
        assert_eq!(text.parse::<Quantity>(), Err(InvalidQuantity), "{text}");
    }
}

#[test]
fn compares_by_value() {
    assert_eq!(quantity("1Ki"), quantity("1024"));
    assert!(quantity("1G") < quantity("1Gi"));
}

#[test]
fn rounds_away_from_zero_and_saturates() {
    assert_eq!(quantity("1001m").units(), 2);
    assert_eq!(quantity("-1001m").units(), -2);
    assert_eq!(quantity("1u").millis(), 1);
    let largest = Quantity::from_units(i64::MAX);
    assert_eq!(largest.millis(), i64::MAX);
    assert_eq!(largest + largest, largest);
    assert_eq!(largest.scaled(i64::MAX), largest);
}

#[test]
fn reads_json_numbers() {
    let amounts: Vec<Quantity> = serde_json::from_str(r#"[2, -1, 0.1, "1Mi"]"#).unwrap();
    assert_eq!(serde_json::to_string(&amounts).unwrap(), r#"["2","-1","100m","1Mi"]"#);
}
