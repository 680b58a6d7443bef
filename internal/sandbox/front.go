package sandbox

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

const (
	clusterHeader    = "x-k8s-aws-id"
	defaultTokenLife = 15 * time.Minute
)

var tokenParameters = []string{
	"Action", "Version", "X-Amz-Algorithm", "X-Amz-Credential", "X-Amz-Date", "X-Amz-Expires",
	"X-Amz-Security-Token", "X-Amz-Signature", "X-Amz-SignedHeaders",
}

// front is the TLS listener that all clusters' Kubernetes endpoints share.
type front struct {
	frontIdentity
	notBefore atomic.Int64 // tokens signed before this Unix time have been expired
}

// frontIdentity is saved, so that clients which outlive the sandbox find it again.
type frontIdentity struct {
	Address          string
	Certificate, Key []byte // PEM; the certificate is its own authority
}

func (f *front) listen() (net.Listener, error) {
	if f.Certificate == nil {
		if err := f.makeCertificate(); err != nil {
			return nil, err
		}
	}
	certificate, err := tls.X509KeyPair(f.Certificate, f.Key)
	if err != nil {
		return nil, err
	}
	listener, err := listenOnLoopback(cmp.Or(f.Address, anyLoopback))
	if err != nil { // something else has taken the saved port
		if listener, err = listenOnLoopback(anyLoopback); err != nil {
			return nil, err
		}
	}
	f.Address = listener.Addr().String()
	return tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}}), nil
}

func (f *front) makeCertificate() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	contents := &x509.Certificate{
		Subject: pkix.Name{CommonName: "rackd sandbox"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().AddDate(0, 0, -1), NotAfter: time.Now().AddDate(20, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, contents, contents, key.Public(), key)
	if err != nil {
		return err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	f.Certificate = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	f.Key = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})
	return err
}

// ExpireTokens makes Kubernetes refuse every bearer token signed so far. A token's time is in
// whole seconds, so this waits for the next one to begin.
func (s *Sandbox) ExpireTokens() {
	next := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(next))
	s.front.notBefore.Store(next.Unix())
}

// checkToken judges an EKS bearer token by itself. It never fetches the URL inside.
func (c *Cluster) checkToken(r *http.Request) error {
	encoded, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer k8s-aws-v1.")
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	if !ok || err != nil {
		return errors.New("the token is not k8s-aws-v1. and unpadded base64url")
	}
	presigned, err := url.Parse(string(decoded))
	if err != nil {
		return errors.New("the token holds no URL")
	}
	query := presigned.Query()
	for name := range query {
		if !slices.Contains(tokenParameters, name) {
			return fmt.Errorf("the token has the unknown parameter %s", name)
		}
	}
	signedAt, _ := time.Parse("20060102T150405Z", query.Get("X-Amz-Date"))
	expires, badExpires := strconv.Atoi(query.Get("X-Amz-Expires"))
	scope := strings.Split(query.Get("X-Amz-Credential"), "/")
	switch {
	case query.Get("Action") != "GetCallerIdentity" || len(scope) != 5:
		return errors.New("the token is not a presigned GetCallerIdentity")
	case badExpires != nil || expires < 0 || expires > 900:
		return errors.New("the token's X-Amz-Expires must be from 0 to 900")
	case !slices.Contains(strings.Split(query.Get("X-Amz-SignedHeaders"), ";"), clusterHeader):
		return errors.New("the token does not sign header " + clusterHeader)
	case time.Since(signedAt) > cmp.Or(c.sandbox.Timing().TokenLife, defaultTokenLife), signedAt.Unix() < c.sandbox.front.notBefore.Load():
		return errors.New("the token has expired")
	case accountOfKey(scope[0]) != c.key.Account:
		return errors.New("the token's account has no access to the cluster")
	case scope[0] != accessKey && !strings.HasPrefix(scope[0], issuedKey):
		return nil // someone's own dummy key, whose secret the sandbox does not know
	}
	return c.checkSignature(r, presigned, scope[0], scope[2], signedAt)
}

// checkSignature signs the same request for this cluster, and compares.
func (c *Cluster) checkSignature(r *http.Request, presigned *url.URL, key, region string, at time.Time) error {
	query := presigned.Query()
	signature := query.Get("X-Amz-Signature")
	query.Del("X-Amz-Signature")
	presigned.RawQuery = query.Encode()
	request := &http.Request{Method: http.MethodGet, URL: presigned, Header: http.Header{}}
	request.Header.Set(clusterHeader, c.key.name)
	signed, _, err := v4.NewSigner().PresignHTTP(r.Context(), aws.Credentials{AccessKeyID: key, SecretAccessKey: secretKey},
		request, fmt.Sprintf("%x", sha256.Sum256(nil)), "sts", region, at)
	if err != nil || !strings.HasSuffix(signed, "X-Amz-Signature="+signature) {
		return errors.New("the token was not signed for this cluster")
	}
	return nil
}
