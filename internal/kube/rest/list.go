package rest

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// pageSize is small because one CRD can be megabytes.
	pageSize = "100"
	// maxRelists bounds the fresh starts after a continuation expires.
	maxRelists = 5
)

// List pages through a collection. It holds one object at a time, and of each only what keep returns.
func List[T, K any](
	ctx context.Context, c *Client, res Resource, namespace string, filter url.Values, keep func(*T) (K, bool),
) ([]K, error) {
	var kept []K
	for token, relists := "", 0; ; {
		page, meta, err := listPage(ctx, c, res, namespace, filter, token, keep)
		switch {
		case hasReason(err, Expired) && relists < maxRelists:
			kept, token, relists = nil, "", relists+1
		case err != nil:
			return nil, err
		case meta.Continue == "":
			return append(kept, page...), nil
		default:
			kept, token = append(kept, page...), meta.Continue
		}
	}
}

// ListPage is one page of a [List]. token is "" for the first, and next is "" after the last.
func ListPage[T, K any](
	ctx context.Context, c *Client, res Resource, namespace string, filter url.Values, token string,
	keep func(*T) (K, bool),
) (kept []K, next string, err error) {
	kept, meta, err := listPage(ctx, c, res, namespace, filter, token, keep)
	return kept, meta.Continue, err
}

func listPage[T, K any](
	ctx context.Context, c *Client, res Resource, namespace string, filter url.Values, token string,
	keep func(*T) (K, bool),
) (kept []K, meta metav1.ListMeta, err error) {
	query := url.Values{"limit": {pageSize}}
	maps.Copy(query, filter)
	if token != "" {
		query.Set("continue", token)
	}
	err = c.Do(ctx, Request{Verb: "list", Resource: res, Namespace: namespace, Query: query,
		Read: func(body io.Reader) (err error) {
			kept = nil
			meta, err = decodeList(json.NewDecoder(body), func(item *T) {
				if k, ok := keep(item); ok {
					kept = append(kept, k)
				}
			})
			return err
		}})
	return kept, meta, err
}

func decodeList[T any](decoder *json.Decoder, each func(*T)) (meta metav1.ListMeta, err error) {
	if open, err := decoder.Token(); err != nil || open != json.Delim('{') {
		return meta, errors.Join(errors.New("it is no list"), err)
	}
	for decoder.More() {
		field, err := decoder.Token()
		switch {
		case err != nil:
		case field == "metadata":
			err = decoder.Decode(&meta)
		case field == "items":
			err = decodeItems(decoder, each)
		default:
			err = decoder.Decode(new(json.RawMessage))
		}
		if err != nil {
			return meta, err
		}
	}
	// Without its closing brace the reply was cut short.
	_, err = decoder.Token()
	return meta, err
}

func decodeItems[T any](decoder *json.Decoder, each func(*T)) error {
	if open, err := decoder.Token(); err != nil || open == nil {
		return err
	}
	for decoder.More() {
		item := new(T)
		if err := decoder.Decode(item); err != nil {
			return err
		}
		each(item)
	}
	_, err := decoder.Token()
	return err
}
