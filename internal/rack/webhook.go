package rack

import "time"

// WebhookFormat is the form in which a webhook's receiver takes events.
type WebhookFormat string

// The formats.
const (
	FormatStandard WebhookFormat = "standard" // Standard Webhooks
	FormatSlack    WebhookFormat = "slack"
)

// Webhook is a receiver of events. Its URL and its Secret are never logged or listed.
type Webhook struct {
	ID         int64
	Name       string
	URL        string
	Secret     string
	Format     WebhookFormat
	Types      []string // patterns, in which * stands for any text; none means all
	Selector   string
	ConsoleURL string // where its links lead
	Disabled   bool   // its receiver has answered 410
	CreatedBy  string
	CreatedAt  time.Time
}

// DeliveryStatus is where a delivery stands.
type DeliveryStatus string

// The statuses of a delivery.
const (
	DeliveryPending   DeliveryStatus = "pending"
	DeliveryDelivered DeliveryStatus = "delivered"
	DeliveryFailed    DeliveryStatus = "failed"
)

// Delivery is one event on its way to one webhook.
type Delivery struct {
	ID       int64
	Event    FleetEvent
	Status   DeliveryStatus
	Attempts int
	// Response and Error are those of the last attempt. Response is zero if no answer came.
	Response    int
	Error       string
	CreatedAt   time.Time
	AttemptedAt time.Time // zero before the first attempt
	NextAt      time.Time // zero unless it is pending
}

// Attempt is how one try at a delivery went, and what follows from it.
type Attempt struct {
	Response int
	Error    string        // empty if the event was delivered
	RetryIn  time.Duration // zero: never
	Pause    time.Duration // before anything more goes to the receiver
	Gone     bool          // the receiver wants no more
}
