// run_loop LIBRARY MODEL [leak]: runs a model for ever. With "leak", it never destroys its input tensors.
package main

import (
	"log"
	"os"

	ort "github.com/yalue/onnxruntime_go"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	leaks := len(os.Args) > 3
	ort.SetSharedLibraryPath(os.Args[1])
	check(ort.InitializeEnvironment())
	options, err := ort.NewSessionOptions()
	check(err)
	check(options.SetIntraOpNumThreads(1))
	session, err := ort.NewDynamicAdvancedSession(os.Args[2], []string{"x"}, []string{"y"}, options)
	check(err)
	data := make([]float32, 128)
	for {
		x, err := ort.NewTensor(ort.NewShape(1, 128), data)
		check(err)
		outputs := []ort.Value{nil}
		check(session.Run([]ort.Value{x}, outputs))
		check(outputs[0].Destroy())
		if !leaks {
			check(x.Destroy())
		}
	}
}
