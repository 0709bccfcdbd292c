// Finds the speech in each call with silero-vad-go, with a detector for each call.
package main

import (
	"encoding/binary"
	"log"
	"math"
	"os"

	"github.com/streamer45/silero-vad-go/speech"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	data := must(os.ReadFile("samples.pcm"))
	audio := make([]float32, len(data)/4)
	for i := range audio {
		audio[i] = math.Float32frombits(binary.LittleEndian.Uint32(data[4*i:]))
	}
	config := speech.DetectorConfig{ModelPath: "silero_vad.onnx", SampleRate: 16000, Threshold: 0.5}
	for call := 1; ; call++ {
		detector := must(speech.NewDetector(config))
		must(detector.Detect(audio))
		if len(os.Args) > 1 && call%5 == 0 {
			continue // the planted leak: a path that misses Destroy
		}
		detector.Destroy()
	}
}
