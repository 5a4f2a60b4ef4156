package credential

import (
	"encoding/base64"
	"testing"
	"time"
)

func withClaims(claims string) string {
	return "header." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".signature"
}

func TestParse(t *testing.T) {
	for name, test := range map[string]struct {
		text     string
		lifetime time.Duration
	}{
		"a token that expires":      {withClaims(`{"sub": "a", "iat": 1000, "exp": 4600}`), time.Hour},
		"one that does not":         {withClaims(`{"sub": "a", "iat": 1000}`), 0},
		"one with no time of issue": {withClaims(`{"sub": "a", "exp": 1000}`), 0},
		"claims that are not JSON":  {withClaims(`sub`), 0},
		"a static token":            {"secret", 0},
		"none":                      {"", 0},
	} {
		parsed, ok := parse(test.text)
		if ok != (test.lifetime > 0) || parsed.lifetime() != test.lifetime {
			t.Errorf("%s: got %v with the lifetime %s, want %s", name, ok, parsed.lifetime(), test.lifetime)
		}
	}
}

func TestATokenIsDueAfterAQuarterOfItsLife(t *testing.T) {
	issued := time.Unix(1000, 0)
	day := token{issued: issued, expiry: issued.Add(24 * time.Hour)}
	for age, want := range map[time.Duration]bool{-time.Hour: false, 6*time.Hour - time.Second: false, 6 * time.Hour: true, 48 * time.Hour: true} {
		if got := day.due(issued.Add(age)); got != want {
			t.Errorf("at the age of %s: got %v, want %v", age, got, want)
		}
	}
}

func TestTheLaterTokenOfTheSameAccountWins(t *testing.T) {
	long := token{subject: "a", issued: time.Unix(1000, 0), expiry: time.Unix(9000, 0)}
	later := token{subject: "a", issued: time.Unix(2000, 0), expiry: time.Unix(3000, 0)}
	stranger := token{subject: "b", issued: time.Unix(5000, 0), expiry: time.Unix(9000, 0)}
	if !later.supersedes(long) || long.supersedes(later) || stranger.supersedes(long) {
		t.Errorf("later: %v, earlier: %v, another account's: %v", later.supersedes(long), long.supersedes(later), stranger.supersedes(long))
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`{"sub": "a", "iat": 1000, "exp": 4600}`)
	f.Fuzz(func(t *testing.T, claims string) {
		for _, text := range []string{claims, withClaims(claims)} {
			if parsed, ok := parse(text); ok && (parsed.lifetime() <= 0 || parsed.text != text) {
				t.Errorf("accepted %+v", parsed)
			}
		}
	})
}
