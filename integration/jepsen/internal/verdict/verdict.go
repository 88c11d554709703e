// Package verdict holds what checkers conclude about the store's guarantees.
package verdict

// Guarantee names one of the promises in docs/guarantees.md.
type Guarantee string

// The guarantees that a run checks, and what makes the run worth believing.
const (
	Durable      Guarantee = "G1"
	Serializable Guarantee = "G2"
	Fenced       Guarantee = "G3"
	AtMostOnce   Guarantee = "G4"
	Followed     Guarantee = "G5"
	Identical    Guarantee = "G6"
	Sparse       Guarantee = "G7"
	Bounded      Guarantee = "G8"
	ExactlyOnce  Guarantee = "G10"
	// Progress means that the healed cluster serves calls again.
	Progress Guarantee = "progress"
	// Sound means that enough calls succeeded and that faults took hold.
	Sound Guarantee = "sound run"
)

// Status is a checker's answer. Only Held passes.
type Status string

// The answers of a checker.
const (
	Held     Status = "held"
	Violated Status = "violated"
	// Unproven means that the checker timed out, or had too little to judge by.
	Unproven Status = "unproven"
)

// Finding is one checker's conclusion about one guarantee.
type Finding struct {
	Guarantee Guarantee `json:"guarantee"`
	// Checker names who concluded it, such as "register".
	Checker string `json:"checker"`
	Status  Status `json:"status"`
	// Summary is one sentence, with the counts of what was examined.
	Summary string `json:"summary"`
	// Examples describe the first few violations.
	Examples []string `json:"examples,omitempty"`
	// Picture is an HTML file that shows a violation, relative to the run's directory.
	Picture string `json:"picture,omitempty"`
}
