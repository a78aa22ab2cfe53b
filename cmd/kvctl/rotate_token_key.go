package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

func (a *app) rotateTokenKeyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rotate-token-key",
		Short: "Sign session tokens with a new key from now on",
		Long: `Sign session tokens with a new key from now on. Tokens of the last 16 keys still give
their guarantees, but can no longer move a clock.`,
		Example: "  kvctl rotate-token-key",
		Args:    operands(0, 0),
		RunE: a.connected(func(ctx context.Context, _ []string) error {
			done, err := a.timed(ctx, a.client.RotateTokenKey)
			if err != nil {
				return err
			}
			return a.print(struct {
				KeyID uint32 `json:"key_id,string"`
			}{done.KeyId}, fmt.Sprintf("tokens are now signed with key %d", done.KeyId))
		}),
	}
}
