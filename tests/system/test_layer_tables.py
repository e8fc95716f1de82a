"""Layer tables: every column is used or rejected, whatever its heading and position."""

import pytest

from harness import run_desim, get_rejection, run_graph

SCALESIM = ("Layer name,IFMAP Height,IFMAP Width,Filter Height,Filter Width,Channels,Num Filter,"
            "Strides")
HEADER = SCALESIM.replace(",", ", ") + ",\n"  # as in SCALE-Sim's own files
PYTORCH = "name,height,width,in_channels,out_channels,kernel_size,stride"
MACS = 18 * 26 * 3 * 5 * 4 * 6  # a 20x30x4 input under 6 filters of 3x5


def write_layers(directory, text):
    (directory / "layers.csv").write_text(text)
    return f"workload.layers={directory / 'layers.csv'}"


def run_accelerator(*settings):
    return run_graph("systolic.graph", *settings)["results"]["accelerator"]


@pytest.mark.parametrize("text", [
    HEADER + "a,10,12,3,3,4,9,2,\n",
    "a,10,12,3,3,4,9,2", "a,10,12,3,3,4,9,2\n#TODO! add b,10,12,3,3,4,9,2\n",
    "My network\n\n" + HEADER.upper().replace(",", ";") + ";;;\nPart 1\na;10;12;3;3;4;9;2.0;x\r\n",
    "name,h,w,fh,fw,c,n,s\na,10,12,3,3,4,9,2,1:1,\n",
    "Strides,Layer,IFMAP Width,IFMAP Height,Filter Height,Filter Width,Num Filter,Channels\n"
    "2,a,12,10,3,3,9,4\n",
    HEADER + ",,,,,,,,remark\na,10,12,3,3,4,9,2\nTotal,10,12,3,3,4,9,2\n",
])
def test_layer_table_dialects_give_the_same_layer(tmp_path, text):
    layers = write_layers(tmp_path, text)
    assert run_accelerator(layers)["macs"] == 5 * 6 * 36 * 9
    assert run_accelerator(layers, "workload.round=down")["macs"] == 4 * 5 * 36 * 9


def test_dp_in_a_name_makes_the_layer_depthwise(tmp_path):
    depthwise = run_accelerator(write_layers(tmp_path, HEADER + "ConvDP,8,8,3,3,5,2,1,\n"))
    separate = run_accelerator(write_layers(tmp_path, HEADER + "Conv,8,8,3,3,1,2,1,\n" * 5))
    assert depthwise == separate


@pytest.mark.parametrize("text, expected_macs", [
    ("name,height,width,channels,filters,filter height,filter width,stride\na,20,30,4,6,3,5,1",
     MACS),
    ("out_channels,in_channels,kernel_w,kernel_h,in_w,in_h,layer\n6,4,5,3,30,20,a", MACS),
    ('Op;Input size (px);Cin;Cout;Kernel;Notes\na;20x30;4;6;"(3, 5)";7 layers', MACS),
    ("layer,H,W,C,K,R,S,U\na,20,30,4,6,3,5,1", MACS),
    ("# name,h,w,c,# filters,kh,kw,s\na,20,30,4,6,3,5,1", MACS),
    (f",{PYTORCH}\n0,a,20,30,4,6,3x5,1", MACS),
    (SCALESIM.replace("IFMAP Height", "IFMAP Width") + "\na,20,30,3,5,4,6,1", MACS),
    (f"{SCALESIM},Batch Size,Sparsity\na,20,30,3,5,4,6,1,1,2:4", MACS),
    (f"{SCALESIM},Groups\nDPN,20,30,3,5,4,6,1,2", MACS // 2),
    (f"{SCALESIM},repeat\na,20,30,3,5,4,6,1,3", 3 * MACS),
    (f"{SCALESIM}\nDP_a,20,30,3,5,4,6,1", MACS),
    (f"{PYTORCH},padding,dilation\nstem,224,224,3,64,7,2,3,1", 112 * 112 * 7 * 7 * 3 * 64),
    (HEADER.replace("Strides,", "Stride H, Stride W") + "a,11,11,3,3,1,1,2,4\n", 5 * 3 * 9),
    ("Layer,M,N,K,batch\nheads,10,20,30,4", 4 * 6000),
    ("Layer,M,N,K,\nheads,10,20,30,2:4,4,", 4 * 6000),
    ("name,in_features,out_features,tokens\nfc,30,20,10", 6000),
])
def test_columns_are_found_by_their_synonyms(tmp_path, text, expected_macs):
    results = run_graph("systolic.graph", write_layers(tmp_path, text))["results"]
    assert results["workload"]["forward_macs"] == expected_macs


@pytest.mark.parametrize("heading", ["Batch", "Batch Size", ""])
def test_depthwise_gemm_takes_channels_from_fifth_column(tmp_path, heading):
    layers = write_layers(tmp_path, f"Layer,M,N,K,{heading}\nDP_a,50,1,25,12,\n")
    actual = run_accelerator(layers, "accelerator.dataflow=ws")
    assert actual["compute_cycles"] == 12 * (50 + 2 * 32 + 32 - 2)


@pytest.mark.parametrize("text, message", [
    ("nom,haut,larg,entree,sortie,fa,fb,pas\na,20,30,4,6,3,5,1", "unknown column 'nom'"),
    (f"{SCALESIM},bias\na,20,30,3,5,4,6,1,1", "layers.csv:1: unknown column 'bias'"),
    (f"{SCALESIM},in_channels\na,20,30,3,5,4,6,1,4", "'Channels' and 'in_channels' mean the same"),
    (f"{PYTORCH},kh,kw\na,20,30,4,6,3,1,3,5", "override the column 'kernel_size'"),
    ("name,height,width,channels,filters\na,20,30,4,6", "'Filter Height' is missing"),
    (f"{PYTORCH},dilation\na,20,30,4,6,3,1,2", "layers.csv:2: dilation is 2"),
    (f"{SCALESIM},batch size\na,20,30,3,5,4,6,1,8", "`samples`"),
    (f"{SCALESIM}\na,20,30,3,5,4,6,1,2", "column 9 holds 2, but has no heading"),
    ("a,20,30,3,5,4,6,1,2", "column 9 holds 2, but has no heading"),
    (HEADER, "holds no layer"),
    (HEADER + "a,8,8,3,3,4,8\n", "layers.csv:2: Strides is missing"),
    (HEADER + "a,8,8,9,3,4,8,1\n", "layers.csv:2: a: the filter's height, 9, exceeds"),
    (HEADER + "a,8,8,3,3,0,8,1\n", "layers.csv:2: Channels must be from 1"),
    (HEADER + "a,8,8,3,3,4,8,1\nb 8 8 3 3 4 8 1\n", "layers.csv:3"),
    (HEADER + "a,\uff18,8,3,3,4,8,1\n", "layers.csv:2: IFMAP Height: '\uff18' has a digit"),
    ("M,N,K\n1,2,3\n#N/A,2,3\n", "layers.csv:3: M: '#N/A' is not"),
    ("a,#REF!,8,3,3,4,8,1\nb,8,8,3,3,4,8,1\n", "layers.csv:1: expected a name and then 7 numbers"),
    (HEADER + "a,8,eight,3,3,4,8,1\n", "layers.csv:2"),
    ("a,8,8,3,3\n", "layers.csv:1: expected a name and then 7 numbers"),
    ("Layer,M,N,K\na,2000000000,2000000000,2000000000\n", "past the limit"),
])
def test_invalid_row_or_column_is_rejected(tmp_path, text, message):
    assert message in get_rejection("systolic.graph", write_layers(tmp_path, text))


@pytest.mark.parametrize("text, parameter_count, note", [
    (f"{SCALESIM}\nDPN_stem,20,30,3,3,4,8,1", 9 * 4 * 8, ": depthwise because"),
    (f"{PYTORCH}\nDPN_stem,20,30,4,8,3,1", 9 * 4 * 8, ": not depthwise"),
])
def test_note_lists_layers_with_dp_in_their_names(tmp_path, text, parameter_count, note):
    layers = write_layers(tmp_path, text)
    notes = run_desim("-g", "systolic.graph", "--set", layers).stderr
    assert note in notes and "DPN_stem" in notes
    workload = run_graph("systolic.graph", layers)["results"]["workload"]
    assert workload["parameters"] == parameter_count


def test_rounding_has_no_effect_with_a_padding_column(tmp_path):
    layers = write_layers(tmp_path, f"{PYTORCH},padding\na,20,30,4,6,3,2,1")
    assert "round: has no effect" in get_rejection("systolic.graph", layers, "workload.round=down")
