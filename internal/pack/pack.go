// Package pack keeps what is seldom read in little memory. A finished job lasts for as long as its owner likes, and as
// Go values its objects take ten times what they do here.
package pack

import (
	_ "embed"
	"encoding/json"
	"sync"

	"github.com/klauspost/compress/zstd"
	kubejson "k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// dictionary holds what most Jobs, Workloads and Assignments have in common. One object is too short to compress by
// itself. Nothing packed outlives the process, so the text can change freely.
//
//go:embed dictionary.txt
var dictionary []byte

const (
	dictionaryID = 1
	// window bounds the encoder's memory. Few objects are longer.
	window = 64 << 10
)

var encoder = sync.OnceValue(func() *zstd.Encoder {
	e, err := zstd.NewWriter(nil,
		zstd.WithEncoderDictRaw(dictionaryID, dictionary), zstd.WithWindowSize(window), zstd.WithEncoderCRC(false), zstd.WithEncoderConcurrency(1))
	utilruntime.Must(err)
	return e
})

var decoder = sync.OnceValue(func() *zstd.Decoder {
	d, err := zstd.NewReader(nil, zstd.WithDecoderDictRaw(dictionaryID, dictionary), zstd.WithDecoderLowmem(true))
	utilruntime.Must(err)
	return d
})

// Bytes are compressed. They cannot be changed, and so can be shared.
type Bytes string

// Compress returns the zero Bytes only for no data.
func Compress(data []byte) Bytes { return Bytes(encoder().EncodeAll(data, nil)) }

// Expand returns the data that was compressed.
func (b Bytes) Expand() []byte {
	data, err := decoder().DecodeAll([]byte(b), nil)
	utilruntime.Must(err)
	return data
}

// Value is a packed T, which must survive a round trip through JSON.
type Value[T any] Bytes

// New packs a value.
func New[T any](value *T) Value[T] {
	encoded, err := json.Marshal(value)
	utilruntime.Must(err)
	return Value[T](Compress(encoded))
}

// Unpack returns a copy of its own to each caller.
func (v Value[T]) Unpack() *T {
	value := new(T)
	utilruntime.Must(kubejson.Unmarshal(Bytes(v).Expand(), value))
	return value
}
