"""Small tables for the readers' tests, and a comparison of graphs."""

import numpy as np
import scipy.sparse as sp

NODES = """\
id,label,split,spend,vip,city,joined
a,stay,train,1.5,true,São Paulo,2024-01-13
b,leave,train,2.5,false,NA,2024-02-01
c,stay,val,1200.25,false,NA,2024-03-02
d,leave,val,-4,true,Oslo,2023-12-25
e,stay,test,,false,Oslo,2024-05-06
f,,,8,true,Oslo,
"""
EDGES = "source,target\na,b\nb,c\nc,d\nd,a\na,e\n"


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else matrix


def feature(graph, name):
    return dense(graph.features)[:, graph.encoding.slices()[name]]


def readings(graph):
    return {column.name: column.read_as for column in graph.report.columns}


def said(sentences, words):
    return any(words in sentence for sentence in sentences)


def assert_same_graph(graph, expected):
    assert graph.ids.to_pylist() == expected.ids.to_pylist()
    assert graph.classes == expected.classes
    np.testing.assert_array_equal(graph.labels, expected.labels)
    np.testing.assert_array_equal(graph.split, expected.split)
    np.testing.assert_array_equal(dense(graph.adjacency), dense(expected.adjacency))
    np.testing.assert_array_equal(dense(graph.features), dense(expected.features))
