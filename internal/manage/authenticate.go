package manage

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/belay/belay/internal/model"
	"github.com/belay/belay/internal/store"
)

const (
	// tokenTrust is how long a token is believed without asking the store, and so
	// how long it can outlive its revocation on another node.
	tokenTrust      = 500 * time.Millisecond
	maxCachedTokens = 10_000
)

// Authenticate returns the holder of a token.
func (m *Manager) Authenticate(ctx context.Context, text string) (*Caller, error) {
	token, err := m.validToken(ctx, model.HashToken(text))
	if err != nil {
		return nil, err
	}
	return &Caller{manager: m, token: token, db: m.store.Reader()}, nil
}

func (m *Manager) validToken(ctx context.Context, hash model.TokenHash) (*model.Token, error) {
	now := time.Now()
	token, err := m.lookUp(ctx, hash, now)
	if errors.Is(err, store.ErrNotFound) || err == nil && token.Expired(now) {
		return nil, refuse(Unauthenticated, "the token is unknown, revoked or expired")
	}
	return token, err
}

// lookUp compares hashes, so its timing tells nothing of any token's text.
func (m *Manager) lookUp(ctx context.Context, hash model.TokenHash, now time.Time) (*model.Token, error) {
	if m.admin != nil && hash == m.admin.Hash {
		return m.admin, nil
	}
	if token := m.tokens.get(hash, now); token != nil {
		return token, nil
	}
	token, err := m.store.TokenByHash(ctx, hash)
	if err == nil {
		m.tokens.put(token, now)
	}
	return token, err
}

type tokenCache struct {
	mu      sync.RWMutex
	byHash  map[model.TokenHash]cachedToken
	cleared time.Time
}

type cachedToken struct {
	token *model.Token
	asked time.Time
}

func (c *tokenCache) get(hash model.TokenHash, now time.Time) *model.Token {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if cached := c.byHash[hash]; cached.token != nil && now.Sub(cached.asked) < tokenTrust {
		return cached.token
	}
	return nil
}

// put keeps a token, unless it was asked for before the cache was last cleared.
func (c *tokenCache) put(token *model.Token, asked time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !asked.After(c.cleared) {
		return
	}
	if c.byHash == nil || len(c.byHash) >= maxCachedTokens {
		c.byHash = map[model.TokenHash]cachedToken{}
	}
	c.byHash[token.Hash] = cachedToken{token, asked}
}

func (c *tokenCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byHash, c.cleared = nil, time.Now()
}
