package sandbox

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
)

// issuedKey starts the access keys that AssumeRole issues. The account follows it, so they need
// no record and outlive a restart.
const issuedKey = "SANDBOXROLE"

var (
	externalIDPattern  = regexp.MustCompile(`^[\w+=,.@:/-]{2,}$`)
	sessionNamePattern = regexp.MustCompile(`^[\w+=,.@-]{2,64}$`)
)

func accountOfKey(key string) string {
	if account, issued := strings.CutPrefix(key, issuedKey); issued {
		return account
	}
	return DefaultAccount
}

// AddRole lets callers assume the role: with this external id, or with any if it is empty.
// The role reaches every cluster in the account that its ARN names.
func (s *Sandbox) AddRole(roleARN, externalID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.roles[roleARN] = externalID
	s.changed()
}

func (*Sandbox) getCallerIdentity(call *rpc) (reply, *refusal) {
	return call.result(leaf("Account", call.Account), leaf("Arn", "arn:aws:iam::"+call.Account+":user/sandbox")), nil
}

func (s *Sandbox) assumeRole(call *rpc) (reply, *refusal) {
	invalid := func(value, field string) *refusal {
		return refuse(http.StatusBadRequest, "ValidationError",
			"1 validation error detected: Value '%s' at '%s' failed to satisfy constraint", value, field)
	}
	externalID, session := call.form.Get("ExternalId"), call.form.Get("RoleSessionName")
	role, err := arn.Parse(call.Target)
	wanted, known := s.roles[call.Target]
	switch {
	case err != nil:
		return nil, invalid(call.Target, "roleArn")
	case externalID != "" && !externalIDPattern.MatchString(externalID):
		return nil, invalid(externalID, "externalId")
	case !sessionNamePattern.MatchString(session):
		return nil, invalid(session, "roleSessionName")
	case !known || wanted != "" && wanted != externalID:
		return nil, refuse(http.StatusForbidden, "AccessDenied", "%s on resource: %s", call.deniedMessage(), call.Target)
	}
	life := time.Hour
	if seconds, err := strconv.Atoi(call.form.Get("DurationSeconds")); err == nil {
		life = time.Duration(seconds) * time.Second
	}
	return []element{parent("AssumeRoleResult",
		parent("Credentials",
			leaf("AccessKeyId", issuedKey+role.AccountID), leaf("SecretAccessKey", secretKey), leaf("SessionToken", "sandbox-session"),
			leaf("Expiration", time.Now().Add(life).UTC().Format(time.RFC3339))),
		parent("AssumedRoleUser", leaf("Arn", "arn:aws:sts::"+role.AccountID+":assumed-"+role.Resource+"/"+session)),
	)}, nil
}
